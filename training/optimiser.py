"""Muon for the inner convolutions and Adam for the rest, with no host synchronisation.

Muon orthogonalises each layer's update, which matters most in short runs.
"""

from collections import defaultdict

import torch
from torch import Tensor, nn

MOMENTUM = 0.95
WEIGHT_DECAY = 0.03
_SMALL_LAYERS = ("stem", "head", "level", "scan", "shift", "mix")


def _orthogonalise(matrices: Tensor) -> Tensor:
    tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if tall else matrices
    x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-12)
    x = x.bfloat16() if x.is_cuda else x
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.7750, alpha=2.0315), x, beta=3.4445)
    return (x.mT if tall else x).float()


class Optimiser:
    def __init__(self, network: nn.Module) -> None:
        named = [(name, value) for name, value in network.named_parameters() if value.requires_grad]
        self.parameters = [value for _, value in named]
        self.rate = torch.zeros(())
        self.groups: dict[torch.Size, list[int]] = defaultdict(list)
        self.small: list[int] = []
        for index, (name, value) in enumerate(named):
            inner = value.dim() == 4 and not any(part in name for part in _SMALL_LAYERS)
            (self.groups[value.shape] if inner else self.small).append(index)
        self.momenta = {shape: torch.zeros(len(group), *shape) for shape, group in self.groups.items()}
        self.adam = torch.optim.Adam(
            [self.parameters[index] for index in self.small],
            self.rate,
            betas=(0.9, 0.99),
            fused=True,
            capturable=self.rate.is_cuda,
        )
        self.usual_norm = torch.full((), 10.0)

    def step(self, loss: Tensor) -> None:
        gradients = torch.autograd.grad(loss, self.parameters, allow_unused=True, materialize_grads=True)
        with torch.no_grad():
            flat = torch.cat([gradient.flatten() for gradient in gradients])
            sound = flat.norm().isfinite()  # otherwise no step: Muon would follow its old momentum at full length
            flat = flat.where(sound, 0)
            norm = flat.norm()
            limited = norm.minimum(2 * self.usual_norm)  # one odd scan must not fill the momentum
            self.usual_norm.lerp_(limited + 1e-6, 0.02)
            parts = (flat * (limited / (norm + 1e-12))).split([value.numel() for value in self.parameters])
            for index in self.small:
                value = self.parameters[index]
                value.grad = torch.empty_like(value).copy_(parts[index].view(value.shape))
            self.adam.step()
            self.adam.zero_grad()
            for shape, group in self.groups.items():
                gradient = torch.stack([parts[index] for index in group]).view(-1, *shape)
                ahead = gradient.lerp(self.momenta[shape].lerp_(gradient, 1 - MOMENTUM), MOMENTUM).flatten(2)
                update = _orthogonalise(ahead).view_as(gradient) * (
                    0.2 * max(ahead.shape[1:]) ** 0.5 * self.rate * sound
                )
                kept = 1 - WEIGHT_DECAY * self.rate
                for index, change in zip(group, update, strict=True):
                    self.parameters[index].mul_(kept).sub_(change)
