"""CT scans by convention 2, from the exact chords of ellipsoids."""

from dataclasses import dataclass

import numpy as np

from tests.kspaces import encoding, header, parameters
from tests.scans import CALIBRATION, MU_WATER, NOISE, Raw, make_rows

# Density over water's, the centre, and the half axes, in mm.
MARKER = (14, -18, 3)
ELLIPSOIDS = ((1, (2, -1, 0), (50, 42, 400)), (1.5, MARKER, (6, 6, 6)), (-0.5, (-22, 12, -4), (9, 12, 7)))

FLYING = ((0.7, 0, 0), (-0.7, 0, 0), (0.7, 0.5, 4), (-0.7, 0.5, 4))
HELIX = {"rows": 12, "centre_row": 5.5, "turns": 4, "feed": 15}
GEOMETRIES = {
    "circle": {},
    "short scan": {"turns": 0.62},
    "rows off centre": {"centre_row": 14, "rows": 26},
    "half fan": {"columns": 56, "centre": 9.25},
    "circle, flying spot": {"spots": FLYING},
    "helix": HELIX,
    "helix, backwards and fast": HELIX | {"feed": -25, "turns": 3},
    "helix, flying spot": HELIX | {"spots": FLYING, "views": 240},
}


@dataclass
class Scanner:
    detector: str = "flat"
    columns: int = 96
    rows: int = 24
    pitch: float = 3
    centre: float = 47.25
    centre_row: float = 11.5
    source: float = 300
    distance: float = 600
    views: int = 120  # a turn
    turns: float = 1
    feed: float = 0  # a turn
    spots: tuple = ((0, 0, 0),)  # sideways, along the axis and outwards
    matrix: tuple = (64, 64, 12)
    voxel: float = 2

    def angles(self):
        return 0.3 + 2 * np.pi * np.arange(round(self.views * self.turns)) / self.views

    def heights(self):
        return self.feed * (self.angles() - self.angles().mean()) / (2 * np.pi)

    def shifts(self):
        return np.resize(np.array(self.spots, float), (len(self.angles()), 3))

    def view(self, angle, height, shift, ellipsoids, fine):
        along, ray, up = (
            np.array([np.cos(angle), np.sin(angle), 0]),
            np.array([-np.sin(angle), np.cos(angle), 0]),
            np.eye(3)[2],
        )
        s = ((np.arange(fine * self.columns) + 0.5) / fine - 0.5 - self.centre)[:, None] * self.pitch
        v = (np.arange(self.rows) - self.centre_row)[:, None, None] * self.pitch
        side, depth = (
            (s, self.distance)
            if self.detector == "flat"
            else self.distance * np.array([np.sin(s / self.distance), np.cos(s / self.distance)])
        )
        offset = shift[0] * along + shift[1] * up - shift[2] * ray
        source, directions = height * up - self.source * ray + offset, side * along + depth * ray + v * up - offset
        directions /= np.linalg.norm(directions, axis=-1, keepdims=True)
        total = 0
        for density, centre, axes in ellipsoids:
            start, step = (source - centre) / axes, directions / axes
            square = np.einsum("...i,...i", step, step)
            total = (
                total
                + density * 2 * np.sqrt(np.maximum((step @ start) ** 2 - square * (start @ start - 1), 0)) / square
            )
        return MU_WATER * total.reshape(self.rows, -1, fine).mean(2)

    def integrals(self, ellipsoids=ELLIPSOIDS, fine=2):
        """[views, rows, columns]"""
        places = zip(self.angles(), self.heights(), self.shifts(), strict=True)
        return np.array([self.view(*place, ellipsoids, fine) for place in places], np.float32)

    def header(self, **more):
        values = {"ct_convention": 2, "detector_pitch_mm": self.pitch, "detector_row_pitch_mm": self.pitch}
        values |= {"detector_center": self.centre, "detector_center_row": self.centre_row, "mu_water_per_mm": MU_WATER}
        values |= {"source_to_isocenter_mm": self.source, "source_to_detector_mm": self.distance} | more
        description = parameters(f"ct-cone-{self.detector}", **{k: v for k, v in values.items() if v is not None})
        return header(encoding(self.matrix, self.voxel * np.array(self.matrix), trajectory="other", more=description))

    def rows_of(self, integrals):
        rows = make_rows(integrals, steps=range(len(integrals)))
        rows["head"]["position"][:, 2] = self.heights()
        rows["head"]["user_float"][:, 0] = self.angles() % (2 * np.pi)
        rows["head"]["user_float"][:, 2:5] = self.shifts()
        return rows

    def scan(self, ellipsoids=ELLIPSOIDS, **more):
        return Raw(self.header(**more), self.rows_of(self.integrals(ellipsoids)))

    def truth(self, ellipsoids=ELLIPSOIDS, grown=0):
        """In HU, at the voxels' centres."""
        places = np.stack(
            np.meshgrid(*[(np.arange(n) - (n - 1) / 2) * self.voxel for n in self.matrix[::-1]], indexing="ij")[::-1],
            -1,
        )
        inside = (
            d * (np.linalg.norm((places - centre) / np.add(axes, grown), axis=-1) < 1) for d, centre, axes in ellipsoids
        )
        return 1000 * (sum(inside) - 1)

    def water(self, ellipsoids=ELLIPSOIDS):
        """Voxels that are well inside it."""
        return (self.truth(ellipsoids[:1], -6) == 0) & (self.truth(ellipsoids[1:], 5) == -1000)


def as_counts(scan, photons=1e5, gains=1, drift=1, fields=8):
    """With flats and darks. `drift` is how the gains changed after the flats."""
    rng, dark = np.random.default_rng(0), 100
    counted = scan.map_samples(lambda samples: dark + rng.poisson(photons * gains * drift * np.exp(-samples.real)))
    blank = Raw(scan.xml, scan.rows[:fields])
    flats = blank.map_samples(lambda samples: dark + rng.poisson(photons * gains + 0 * samples.real))
    darks = blank.map_samples(lambda samples: dark + 0 * samples)
    flats.head["flags"], darks.head["flags"] = CALIBRATION, NOISE
    switch = "<userParameterLong><name>photon_counts</name><value>1</value></userParameterLong></trajectoryDescription>"
    return Raw(scan.xml, np.concatenate([darks.rows, flats.rows, counted.rows])).edit(
        "</trajectoryDescription>", switch
    )
