"""Each way to install the committed tree, from nothing. It stops at the first step that fails.

    python -m validation.installing [debian] [fetched] [wheel]

`debian` needs root and debootstrap, and takes as long as scripts/demo and scripts/test on a new machine.
"""

import subprocess
import sys
from pathlib import Path

from tests.scans import mri_scan
from tests.wire import stream

from .common import ROOT, run_studies

# The host's names and authorities come along, for a site whose mirror needs them.
BOOTSTRAP = f"""debootstrap --variant=minbase --include=ca-certificates bookworm builder >/dev/null
cp -rL --parents /etc/hosts /usr/local/share/ca-certificates builder
chroot builder update-ca-certificates
cp -a builder user
git clone -q {ROOT} builder/conrecon"""
MAIN_JOB = """set -e; cd /
conrecon simulate phantom:random --modality mri --size 64 --accel 3 -o ~/scans/a.h5
conrecon batch ~/scans -o ~/study --nifti
conrecon restore ~/study/scans/a.h5/series-2 --problem upsample:4 -o ~/large
test -s /usr/share/man/man1/conrecon.1 -a -s /usr/share/bash-completion/completions/conrecon"""


def shell(script: str, folder: Path, content: bytes = b"") -> None:
    subprocess.run(["bash", "-euxc", script], cwd=folder, input=content, check=True)


def debian(folder: Path) -> None:
    """Two fresh roots: one builds the package and runs the README's commands, and the other gets only the package."""

    def inside(root: str, script: str) -> None:
        mounts = f"mount --rbind /dev {root}/dev; mount --rbind /proc {root}/proc"
        shell(
            f"unshare --mount sh -ec '{mounts}; exec chroot {root} bash -eux'",
            folder,
            f"{{ {script}; }} </dev/null".encode(),
        )

    shell(BOOTSTRAP, folder)
    inside("builder", "cd conrecon; scripts/demo; apt-get install -y -qq file >/dev/null; cd build; cpack")
    shell("cp builder/conrecon/build/*.deb user/", folder)
    inside("user", "apt-get update -qq; apt-get install -y -qq --no-install-recommends /*.deb >/dev/null")
    inside("user", f"useradd -m someone; su - someone -c '{MAIN_JOB}'")
    inside("builder", "cd conrecon; scripts/test")
    print("The README's commands run in a fresh root, and the package runs in another.")


def fetched(folder: Path) -> None:
    build = f"cmake -S {ROOT}/examples -B . -G Ninja -DCONRECON_GIT=file://{ROOT} >/dev/null; ninja --quiet host"
    shell(f"{build} </dev/null; ./host images; test -d images/series-2", folder, stream(mri_scan(), b""))
    print("The example host builds through FetchContent, and runs.")


def wheel(folder: Path) -> None:
    scan = mri_scan().write(folder / "scan.h5")
    use = f"import conrecon, h5py; d = h5py.File('{scan}')['dataset']"
    use += "; assert 2 in conrecon.reconstruct(d['xml'][0], d['data'][:]).series"
    shell(
        f"""{sys.executable} -m venv venv; venv/bin/pip wheel -q --no-deps git+file://{ROOT}
        venv/bin/pip install -q h5py conrecon-*.whl; venv/bin/python -c "{use}" """,
        folder,
    )
    print("pip makes a wheel from a git URL, and the package in it runs.")


if __name__ == "__main__":
    run_studies(debian, fetched, wheel)
