"""A small undersampled scan for each operator."""

from tests.beams import HELIX, Scanner
from tests.kspaces import Subject, cartesian, gridded, spokes
from tests.scans import ct_scan, mri_scan

KINDS = {
    "ct": ct_scan,
    "mri": mri_scan,
    "cone": lambda: Scanner(views=20, matrix=(64, 64, 3)).scan(),
    "helix": lambda: Scanner("arc", **HELIX, views=20, matrix=(64, 64, 3)).scan(),
    "radial": lambda: gridded(spokes(21), noise=0.01),
    "slab": lambda: cartesian(Subject(solid=True), (16, 24, 16), (128, 128, 128), (2, 2), noise=0.01),
}
