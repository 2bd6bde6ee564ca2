"""The gradients that training works out itself, against PyTorch's."""

import pytest
import torch

from training.cpu_layers import accelerated
from training.cpu_projector import CpuProjector
from training.ct_twin import CtProblem, Geometry, Projector
from training.networks import Backbone, ControlNet

pytestmark = pytest.mark.release_only
ANGLES = (0.1, 1.0, 2.0, 4.0)


def assert_close(values, references, tolerance):
    for value, reference in zip(values, references, strict=True):
        assert (value - reference).norm() < tolerance * reference.norm()


@pytest.mark.parametrize("channels", [1, 2])
def test_the_cpu_layers_follow_their_weights(channels):
    torch.manual_seed(0)
    network = ControlNet(Backbone(channels, (16, 32)))
    fast = accelerated(network)
    shapes = [(2, channels, 12, 20), (2, 1, 1, 1), (2, 3 * channels, 12, 20), (2, 2, 1, 1), (2, 16, 6, 10), (1,)]
    inputs = [torch.randn(shape, requires_grad=True) for shape in shapes]

    def outputs_and_gradients(function):
        outputs = function(*inputs)
        loss = sum(output.square().sum() for output in outputs)
        return [*outputs, *torch.autograd.grad(loss, [*inputs, *network.parameters()])]

    for _ in range(2):
        with torch.no_grad():
            for value in network.parameters():
                value.add_(0.02 * torch.randn_like(value))
        assert_close(outputs_and_gradients(fast), outputs_and_gradients(network), 1e-3)


@pytest.mark.parametrize("kind", [Projector, CpuProjector])
@pytest.mark.parametrize("beam", ["parallel", "fan-flat", "fan-arc"])
def test_the_ct_hard_step_has_the_gradient_of_a_direct_solve(kind, beam):
    torch.manual_seed(0)
    geometry = Geometry(beam, ANGLES, 16, 30, 0.9, 40)
    prior, spread = torch.randn(1, 1, 16, 16, requires_grad=True), (0.5 + torch.rand(1, 1, 16, 16)).requires_grad_()
    data, variance = torch.randn(4, 30, 1), 0.1 + torch.rand(4, 30, 1)
    problem = CtProblem(kind(geometry), prior.detach(), data, variance, torch.ones(1), torch.ones(1))
    matrix = Projector(geometry).forward(torch.eye(256)).flatten(0, 1)
    weighted = spread.view(-1, 1) ** 2 * matrix.T
    dual = torch.linalg.solve(matrix @ weighted + variance.flatten().diag(), data.flatten() - matrix @ prior.flatten())
    direct = (prior + (weighted @ dual).view_as(prior)) * problem.projector.support
    found = [
        [x, *torch.autograd.grad(x.square().sum(), (prior, spread))] for x in (problem.solve(prior, spread, 40), direct)
    ]
    assert_close(*found, 1e-3)
