"""The C projector in its twin's place, for training on a CPU."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from conrecon.binding import CtProjector

from .ct_twin import Geometry, Projector
from .linear import apply_linear


def _each(function: Callable[[np.ndarray], np.ndarray], columns: Tensor) -> Tensor:
    return torch.from_numpy(np.stack([function(column).ravel() for column in columns.detach().T.numpy()], 1))


class CpuProjector(Projector):
    def __init__(self, geometry: Geometry) -> None:
        super().__init__(geometry)
        native = CtProjector(
            geometry.beam, geometry.angles, geometry.size, geometry.columns, geometry.pitch, geometry.source_distance
        )
        self._there, self._back = partial(_each, native.forward), partial(_each, native.adjoint)

    def forward(self, images: Tensor) -> Tensor:
        return apply_linear(images, self._there, self._back).view(self.views, self.columns, -1)

    def adjoint(self, sinograms: Tensor) -> Tensor:
        return apply_linear(sinograms.flatten(0, 1), self._back, self._there)
