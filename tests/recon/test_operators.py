"""What solvers and samplers rely on, for every operator."""

import numpy as np
import pytest

from conrecon import binding
from tests.kinds import KINDS


@pytest.mark.release_only
@pytest.mark.parametrize("kind", KINDS)
def test_the_adjoint_is_true_and_a_solve_lowers_the_residual(tmp_path, kind):
    problem, rng = binding.Problem(binding.Scan(KINDS[kind]().write(tmp_path / "scan.h5"))), np.random.default_rng(0)
    image = rng.normal(size=problem.shape)
    data = problem.forward(image) + rng.normal(size=problem.data.shape)
    assert np.vdot(problem.forward(image), data) == pytest.approx(np.vdot(image, problem.adjoint(data)), 1e-4)
    solved = problem.solve(0 * image, np.full(problem.shape[:2], 0.3), 12)
    assert np.linalg.norm(problem.forward(solved) - problem.data) < 0.06 * np.linalg.norm(problem.data)


@pytest.mark.parametrize("kind", list(KINDS)[2:])
def test_neither_threads_nor_the_order_of_readouts_move_a_pixel(recon, kind):
    scan = KINDS[kind]()
    first = recon(scan, "--threads", 1)
    np.random.default_rng(0).shuffle(scan.rows)
    second = recon(scan, "--threads", 3)
    assert all(np.array_equal(first[series], second[series]) for series in (1, 2))
