"""libFuzzer on the wire, header, ONNX and calibration readers, under ASan and UBSan. Needs clang and its runtime.

python -m validation.fuzz [SECONDS_EACH] [TARGET...]

What it finds is saved in tests/fuzz/found, where the tests replay it.
"""

import os
import re
import subprocess
import sys

from tests.fuzz.seeds import make_seeds

from .common import CACHE, ROOT, build_with_clang, print_table

if __name__ == "__main__":
    build = build_with_clang("build-fuzz", "address,undefined,float-cast-overflow", "-DCONRECON_FUZZ=ON")
    folder, found, rows = CACHE / "fuzz", ROOT / "tests/fuzz/found", []
    folder.mkdir(parents=True, exist_ok=True)
    found.mkdir(exist_ok=True)
    for target, seeds in make_seeds(folder).items():
        if sys.argv[2:] and target not in sys.argv[2:]:
            continue
        (folder / target).mkdir(exist_ok=True)
        for index, seed in enumerate(seeds):
            (folder / target / f"seed-{index}").write_bytes(seed)
        options = [f"-max_total_time={sys.argv[1] if sys.argv[1:] else 600}", "-timeout=20", "-malloc_limit_mb=256"]
        command = [
            str(build / f"tests/fuzz_{target}"),
            target,
            *options,
            "-report_slow_units=20",
            f"-artifact_prefix={found}/{target}-",
        ]
        environment = os.environ | {"OMP_NUM_THREADS": "1"}
        process = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, errors="replace")
        runs, edges = re.findall(r"#(\d+)\s+\w+\s+cov: (\d+)", "#0 none cov: 0" + process.stderr)[-1]
        rows.append([target, f"{int(runs):,}", edges, "a fault" if process.returncode else "nothing"])
        if process.returncode:
            print(process.stderr[-6000:])
    print_table(["reader", "inputs", "edges", "found"], rows)
