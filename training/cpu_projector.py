"""The C projector in its twin's place, for training on a CPU."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from conrecon.binding import CtProjector

from .ct_twin import Geometry, Projector

Map = Callable[[np.ndarray], np.ndarray]


def _each(function: Map, columns: Tensor) -> Tensor:
    return torch.from_numpy(np.stack([function(column).ravel() for column in columns.detach().T.numpy()], 1))


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, columns: Tensor, function: Map, adjoint: Map) -> Tensor:
        context.adjoint = adjoint
        return _each(function, columns)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return _each(context.adjoint, gradients[0]), None, None


class CpuProjector(Projector):
    def __init__(self, geometry: Geometry) -> None:
        super().__init__(geometry)
        self.native = CtProjector(
            geometry.beam, geometry.angles, geometry.size, geometry.columns, geometry.pitch, geometry.source_distance
        )

    def forward(self, images: Tensor) -> Tensor:
        return _Linear.apply(images, self.native.forward, self.native.adjoint).view(self.views, self.columns, -1)

    def adjoint(self, sinograms: Tensor) -> Tensor:
        return _Linear.apply(sinograms.flatten(0, 1), self.native.adjoint, self.native.forward)
