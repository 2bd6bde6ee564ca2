"""Photon counts, faulty pixels, a detector that is too narrow, and an axis that is not stated."""

import numpy as np
import pytest

from tests.beams import as_counts
from tests.scans import Raw, ct_scan, ct_truth, rms

DISC = ((1, 4, -3, 50),)
INSIDE = ct_truth(discs=((1, 4, -3, 44),)) == 0


def test_flats_and_darks_undo_the_gains(recon, refusal):
    counts = as_counts(ct_scan(120), 1e6, gains=np.random.default_rng(1).uniform(0.6, 1.4, 75))
    out = recon(counts, "--filter", "ramp")
    assert rms(out[1] - recon(ct_scan(120), "--filter", "ramp")[1]) < 10
    assert "flat" in refusal(Raw(counts.xml, counts.rows[16:]))


def test_dead_and_hot_pixels_leave_no_ring(recon):
    def spoil(samples):
        samples[:, 20], samples[:, 45], samples[:, 46] = 100, 65535, 0
        return samples

    out = recon(as_counts(ct_scan(120, discs=DISC), 3e4).map_samples(spoil))
    clean = recon(as_counts(ct_scan(120, discs=DISC), 3e4))
    assert rms((out[1] - clean[1])[0, INSIDE]) < 10


@pytest.mark.parametrize(("everywhere", "left"), [(0, 0.3), (0.01, 0.5)])
def test_rings_from_drifting_gains_are_removed(recon, everywhere, left):
    drift = np.random.default_rng(2).normal(1, everywhere, 75)
    drift[[21, 30, 40, 49]] = 1.04, 0.97, 1.03, 0.96
    scan = as_counts(ct_scan(120, discs=DISC), 1e6, drift=drift)
    removed, kept = (rms(recon(scan, *options)[1][0, INSIDE]) for options in ((), ("--rings", "keep")))
    assert removed < left * kept


def test_ring_removal_spares_a_wire_and_a_tube_on_the_axis(recon):
    scan = as_counts(ct_scan(120, discs=((1, 0, 0, 50), (2, 0, 0, 3), (1, 0, 0, 32), (-1, 0, 0, 28))), 1e6)
    assert np.abs(recon(scan)[1] - recon(scan, "--rings", "keep")[1]).max() < 50


def test_weights_keep_starved_rays_from_streaking(recon):
    discs = ((1, 0, 0, 50), (25, 20, 0, 6), (25, -20, 0, 6))
    out = recon(as_counts(ct_scan(96, discs=discs), 3e3), "--method", "tv")
    water = ct_truth(discs=((1, 0, 0, 44), (1, 20, 0, 11), (1, -20, 0, 11))) == 0
    assert rms(out[2][0, water]) < 0.3 * rms(out[1][0, water])


@pytest.mark.parametrize("beam", ["parallel", "fan-arc"])
def test_an_object_wider_than_the_detector(recon, beam):
    discs = ((1, 0, 0, 90), (0.5, 15, 10, 12))
    out, middle = recon(ct_scan(120, beam, discs=discs)), ct_truth(discs=((1, 0, 0, 60),)) == 0
    assert abs((out[1][0] - ct_truth(discs=discs))[middle].mean()) < 10
    assert "wider than the detector" in out.report["warnings"][0]
    assert recon(ct_scan(20, beam, discs=discs)).report["fallback"] == "the object is wider than the detector"


@pytest.mark.parametrize(("beam", "turns"), [("parallel", 0.5), ("parallel", 1), ("fan-flat", 1), ("fan-arc", 0.62)])
def test_the_axis_is_found(recon, beam, turns):
    scan = ct_scan(beam=beam, angles=np.arange(120) * turns * np.pi / 60, photons=1e5).edit("detector_center", "unused")
    assert recon(scan).report["axis_column"] == pytest.approx(37.25, abs=0.2)
    assert "axis_column" not in recon(scan, "--axis-column", 37.25).report


def test_an_axis_that_the_views_do_not_show(refusal):
    assert "--axis-column" in refusal(ct_scan(angles=np.arange(40) * 0.04).edit("detector_center", "unused"))


@pytest.mark.parametrize("beam", ["parallel", "fan-flat"])
@pytest.mark.reported("RTKConsortium/RTK#762")
def test_half_a_turn_has_the_right_weights(recon, beam):
    scan = ct_scan(beam=beam, discs=DISC, angles=np.arange(100) * np.pi / 100, source=5000)
    assert abs(recon(scan)[1][0, INSIDE].mean()) < 10
