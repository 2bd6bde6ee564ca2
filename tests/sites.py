"""A site with a calibration, on small scans of random discs."""

import json
import uuid

import numpy as np

from tests.scans import Output, Raw, ct_scan, mri_scan, run

SCHEDULE, SUBJECTS = ("--schedule", "6,5,4,2", "--samples", 2), 21


def subject(modality, seed, **options):
    rng = np.random.default_rng(seed)
    discs = [(1, 0, 0, rng.uniform(46, 54)), (-0.97, *rng.uniform(-8, 8, 2) - 22, 9)]
    discs += [(rng.uniform(0.05, 0.5), *rng.uniform(-5, 28, 2), rng.uniform(3, 10)) for _ in range(5)]
    return ct_scan(80, discs=discs, **options) if modality == "ct" else mri_scan(1, discs=discs, **options)


def succeed(*arguments, **options):
    process = run(*arguments, **options)
    assert process.returncode == 0, process.stderr
    return process.stdout


class Site:
    def __init__(self, folder, modality):
        self.folder, self.modality, self.path = folder, modality, folder / "calibration.json"
        self.scans = [subject(modality, seed).write(folder / f"{seed}.h5") for seed in range(SUBJECTS)]
        self.summary = succeed(
            "calibrate", *self.scans, "-o", self.path, *SCHEDULE, "--task", "mean:40,38,5", "--task", "below:-800"
        )
        self.stored = json.loads(self.path.read_text())
        # Within reach of most scans. At this size the FBP reference's own errors leave CT little to gain by round.
        median = np.median([record["slices"][1][0][0] for record in self.stored["records"]])
        self.target = f"psnr:{median - 4 * (modality == 'ct'):.1f}"
        self.patient = next(
            scan for seed in range(100, 110) if self.acquire(scan := subject(modality, seed)).report["certificate"]
        )

    def call(self, command, scan, *options, calibration=None, **process_options):
        out = self.folder / f"out-{uuid.uuid4().hex}"
        arguments = (scan.write(out.with_suffix(".h5")), "--calibration", calibration or self.path, "-o", out, *options)
        text = succeed(command, *arguments, **process_options)
        output = Output(out)
        output.text = text
        return output

    def acquire(self, scan, *options, **more):
        return self.call("acquire", scan, "--target", self.target, *options, **more)


def acquired_part(scan, rounds):
    steps = [step for entry in rounds for step in entry["steps"]]
    return Raw(scan.xml, scan.rows[np.isin(scan.head["idx"]["kspace_encode_step_1"], steps)])
