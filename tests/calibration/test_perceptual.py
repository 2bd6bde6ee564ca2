"""LPIPS's and DISTS's formulas, on a narrow VGG with random weights. validation.perceptual has the published ones."""

import json

import numpy as np
import onnxruntime
import pytest

from conrecon import binding
from tests.networks import export_narrow_vgg
from tests.scans import mri_truth
from tests.sites import acquired_part, succeed


@pytest.mark.release_only
@pytest.mark.parametrize("formula", ["lpips", "dists"])
def test_the_distance_is_the_papers_formula_on_onnx_runtimes_features(tmp_path, formula):
    weights = export_narrow_vgg("narrow", formula, path := tmp_path / "network.onnx")
    first = np.float32(mri_truth((50, 44)) / 2)
    second = np.float32(first + 0.05 * np.random.default_rng(0).normal(size=first.shape)).clip(0, 1)
    layers = (onnxruntime.InferenceSession(path).run(None, {"image": x[None, None]}) for x in (first, second))
    means, variations = [], []
    for a, b in ((a[0].reshape(a.shape[1], -1), b[0].reshape(b.shape[1], -1)) for a, b in zip(*layers, strict=True)):
        if formula == "lpips":
            means += list(
                np.mean((a / (np.linalg.norm(a, axis=0) + 1e-10) - b / (np.linalg.norm(b, axis=0) + 1e-10)) ** 2, 1)
            )
        else:
            product = a.mean(1) * b.mean(1)
            means += list(1 - (2 * product + 1e-6) / (a.mean(1) ** 2 + b.mean(1) ** 2 + 1e-6))
            variations += list(1 - (2 * ((a * b).mean(1) - product) + 1e-6) / (a.var(1) + b.var(1) + 1e-6))
    assert binding.perceptual(path, first, second) == pytest.approx(weights @ (means + variations), rel=0.02)


def test_it_is_certified_from_above_under_its_own_name(sites, tmp_path):
    site, network, path = sites["mri"], tmp_path / "network.onnx", tmp_path / "with.json"
    export_narrow_vgg("narrow", "lpips", network)
    succeed(
        "calibrate",
        *site.scans[:19],
        "-o",
        path,
        "--schedule",
        3,
        "--samples",
        2,
        "--steps",
        2,
        "--perceptual",
        network,
    )
    stored = json.loads(path.read_text())
    assert (stored["format"], site.stored["format"]) == (2, 1)
    scan = acquired_part(site.patient, [{"steps": stored["steps"][: stored["round_ends"][0]]}])
    certificate = site.call("recon", scan, "--metric", "perceptual", "--perceptual", network, calibration=path).report[
        "certificate"
    ]
    column = stored["slice_columns_db"].index("measured_perceptual")
    distances = [10 ** (-record["slices"][0][0][column] / 10) for record in stored["records"]]
    assert certificate["metric"] == "narrow"
    assert np.median(distances) < certificate["bound"] < 3 * max(distances)
