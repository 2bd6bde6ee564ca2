"""The fuzz targets on their seeds, on seeded mutations of those, and on all that libFuzzer has found."""

import subprocess
from pathlib import Path

import numpy as np

from conrecon.binding import BUILD
from tests.fuzz.seeds import make_seeds


def test_no_input_crashes_a_reader(tmp_path):
    rng = np.random.default_rng(0)
    for target, seeds in make_seeds(tmp_path).items():
        paths = list((Path(__file__).parent / "found").glob(f"{target}-*"))
        for index in range(200):
            content = bytearray(seeds[index % len(seeds)])
            for place in rng.integers(0, len(content), index // 40):
                content[place] = rng.choice([rng.integers(256), ord("0") + rng.integers(10)])
            paths.append(tmp_path / f"{target}-{index}")
            paths[-1].write_bytes(content)
        process = subprocess.run(
            [BUILD / f"tests/fuzz_{target}", *paths], cwd=tmp_path, capture_output=True, timeout=300
        )
        assert (process.returncode, process.stderr) == (0, b"")
