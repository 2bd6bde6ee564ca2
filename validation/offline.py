"""batch at a site's scale, and on Slurm.

    python -m validation.offline [kills] [scaling] [slurm]

`scaling` needs idle cores. `slurm` needs root and Debian's slurmctld, slurmd and slurm-client, and starts its own node.
"""

import csv
import os
import random
import socket
import subprocess
import time
from pathlib import Path

from tests.scans import ct_scan, mri_scan
from tests.sites import subject
from tests.wire import wait_for

from .common import PROGRAM, ROOT, best_time, conrecon, phantom, print_table, run_studies


def make_scans(folder: Path, count: int, bad: bool = False) -> Path:
    """With `bad`, every twentieth is cut short, overwritten or empty."""
    folder.mkdir()
    contents = [scan.write(folder / "0.h5").read_bytes() for scan in (mri_scan(), ct_scan(), mri_scan(1))]
    for index in range(count):
        content = contents[index % 3]
        if bad and index % 20 == 7:
            content = (content[: len(content) // 2], content[:900] + bytes(len(content) - 900), b"")[index // 20 % 3]
        (folder / f"{index}.h5").write_bytes(content)
    return folder


def summary(out: Path) -> list[dict[str, str]]:
    with (out / "summary.csv").open(newline="") as file:
        return [row | {"seconds": ""} for row in csv.DictReader(file)]


def kills(folder: Path) -> None:
    scans, out, stamps, sizes = make_scans(folder / "scans", 1000, bad=True), folder / "out", set(), []
    for goal in (200, 450, 700, 1001):
        process = subprocess.Popen([PROGRAM, "batch", scans, "-o", out], stderr=subprocess.DEVNULL)
        while process.poll() is None and len(list(out.glob("scans/*"))) < goal:
            sizes.append(int(Path(f"/proc/{process.pid}/statm").read_text().split()[1]) * 4096 / 1e6)
            time.sleep(random.uniform(0.2, 0.6))
        process.kill()
        process.wait()
        stamps |= {(path, path.stat().st_mtime_ns) for path in out.glob("scans/*/report.json")}
    rows, running = summary(out), [size for size in sizes if size > max(sizes) / 2]
    done, failed = (
        sum(row["status"] == state and bool(row["cause"]) == (state == "failed") for row in rows)
        for state in ("done", "failed")
    )
    header = ["done", "times written", "failed, with a cause", "exit status", "the batch's own memory"]
    print_table(
        header, [[done, len(stamps), failed, process.returncode, f"{min(running):.0f} to {max(running):.0f} MB"]]
    )


def scaling(folder: Path) -> None:
    few, many = make_scans(folder / "few", 30), make_scans(folder / "many", 300)

    def batch(scans: Path, *options: object) -> float:
        return best_time(
            lambda: conrecon("batch", scans, "-o", folder / "out", "--overwrite", *options), 1 + (scans != many)
        )

    def slices(count: int) -> float:
        (scans := folder / f"{count}-slices").mkdir()
        (scans / "scan.h5").symlink_to(phantom("--modality", "mri", "--size", 128, "--accel", 4, "--slices", count))
        return batch(scans)

    loop = best_time(
        lambda: [conrecon("recon", scan, "-o", folder / "one", "--overwrite") for scan in few.iterdir()], 2
    )
    usual = batch(few)
    pairs = {
        "30 small scans: a loop over `recon`, and `batch`": (loop, usual),
        "`batch` on one core, and on two": (batch(few, "--threads", 1), usual),
        "300 scans, and 30": (batch(many), usual),
        "a scan of 80 slices, and of 8": (slices(80), slices(8)),
    }
    print_table(
        ["", "seconds", "", "ratio"], ([name, f"{a:.2f}", f"{b:.2f}", f"{a / b:.1f}"] for name, (a, b) in pairs.items())
    )


SLURM_CONFIG = """ClusterName=conrecon
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket={folder}/munge
SlurmUser=root
ProctrackType=proctrack/pgid
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
StateSaveLocation={folder}
SlurmdSpoolDir={folder}
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/node.pid
NodeName={host} NodeAddr=127.0.0.1 CPUs=2
PartitionName=all Nodes=ALL Default=YES
"""


def slurm(folder: Path) -> None:
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        ports = [listener.getsockname()[1] for listener in (first, second)]
    (folder / "slurm.conf").write_text(
        SLURM_CONFIG.format(host=socket.gethostname().split(".")[0], ports=ports, folder=folder)
    )
    os.environ |= {
        "SLURM_CONF": str(folder / "slurm.conf"),
        "CPUS": "1",
        "PATH": f"{PROGRAM.parent}:{os.environ['PATH']}",
    }

    def call(*command: object) -> str:
        return subprocess.run(list(map(str, command)), cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout

    def submit(started: str, *arguments: object) -> None:
        call(ROOT / "deploy/slurm/submit", 3, *arguments)
        wait_for(lambda: list(folder.glob(started)), 120)
        call("scancel", "--full", "--signal=KILL", call("squeue", "-h", "-t", "R", "-o", "%i").split()[0])
        wait_for(lambda: not call("squeue", "-h"), 600)

    call("mungekey", "-k", "key")
    munge = ["munged", "-Ff", "--key-file=key", f"--socket={folder}/munge", "--pid-file=munge.pid", "--seed-file=seed"]
    daemons = [
        subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
        for command in (munge, ["slurmctld", "-D"], ["slurmd", "-D"])
    ]
    try:
        wait_for(lambda: "idle" in subprocess.getoutput("sinfo -h -o %t"))
        scans, full = (
            make_scans(folder / "scans", 60, bad=True),
            [subject("mri", seed).write(folder / f"{seed}.h5") for seed in range(9)],
        )
        submit("shared/scans/*/report.json", "batch", scans, "-o", "shared")
        submit("shared.json.partial-*", "calibrate", *full, "-o", "shared.json")
    finally:
        for daemon in reversed(daemons):
            daemon.terminate()
            daemon.wait()
    subprocess.run([PROGRAM, "batch", scans, "-o", folder / "single"], capture_output=True)
    conrecon("calibrate", *full, "-o", folder / "single.json")
    alike = (
        summary(folder / "shared") == summary(folder / "single"),
        (folder / "shared.json").read_text() == (folder / "single.json").read_text(),
    )
    print_table(
        ["three tasks, one killed", "the same as a single run"], zip(("batch", "calibrate"), alike, strict=True)
    )


if __name__ == "__main__":
    run_studies(kills, scaling, slurm)
