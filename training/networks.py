"""The U-Net behind the denoiser and the consistency model, and the ControlNet around it.

Everything is convolutional and free of normalisation, so any matrix size that is a multiple of
SIZE_MULTIPLE runs. The networks work at half resolution, on 2 x 2 pixel blocks folded into channels.
"""

import copy
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

SIZE_MULTIPLE = 16
EMBEDDING = 64
MEMORY = 16
HINT_IMAGES = 3  # the hint, the current estimate, and the last hard step's correction
SCAN_FEATURES = 2  # noise level and sampling density


def _fold(x: Tensor) -> Tensor:
    n, c, h, w = x.shape
    blocks = x.reshape(n, c, h // 2, 2, w // 2, 2).permute(0, 2, 4, 3, 5, 1)
    return blocks.reshape(n, h // 2, w // 2, 4 * c).permute(0, 3, 1, 2)


def _unfold(x: Tensor) -> Tensor:
    n, c, h, w = x.shape
    blocks = x.permute(0, 2, 3, 1).reshape(n, h, w, 2, 2, c // 4).permute(0, 1, 3, 2, 4, 5)
    return blocks.reshape(n, 2 * h, 2 * w, c // 4).permute(0, 3, 1, 2)


class _ExportedBlocks(torch.autograd.Function):
    """Makes the exporter write one ONNX operator where it would trace reshapes of a fixed size."""

    @staticmethod
    def forward(_: Any, x: Tensor, operator: str) -> Tensor:
        return _fold(x) if operator == "SpaceToDepth" else _unfold(x)

    @staticmethod
    def symbolic(graph: Any, x: Any, operator: str) -> Any:
        return graph.op(operator, x, blocksize_i=2)


def fold(x: Tensor) -> Tensor:
    return _ExportedBlocks.apply(x, "SpaceToDepth") if torch.jit.is_tracing() else _fold(x)


def unfold(x: Tensor) -> Tensor:
    return _ExportedBlocks.apply(x, "DepthToSpace") if torch.jit.is_tracing() else _unfold(x)


def conv(inputs: int, outputs: int, size: int, gain: float = 1, stride: int = 1, bias: bool = False) -> nn.Conv2d:
    """A convolution that scales the deviation of white input by `gain`."""
    layer = nn.Conv2d(inputs, outputs, size, stride, (size - 1) // 2, bias=bias)
    nn.init.normal_(layer.weight, std=gain / (inputs * size * size) ** 0.5)
    if layer.bias is not None:
        nn.init.zeros_(layer.bias)
    return layer


class Block(nn.Module):
    """A residual block whose inner bias depends on the embedding."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = conv(width, width, 3, 1.4)
        self.shift = conv(EMBEDDING, width, 1, 0.1, bias=True)
        self.second = conv(width, width, 3, 0.3)

    def forward(self, x: Tensor, embedding: Tensor) -> Tensor:
        shift = self.shift(embedding)
        return self.second(torch.relu(self.first(x) + shift)) + x


class Encoder(nn.Module):
    def __init__(self, channels: int, widths: tuple[int, ...]) -> None:
        super().__init__()
        self.level = nn.Conv2d(1, EMBEDDING, 1)
        self.mix = conv(EMBEDDING, EMBEDDING, 1, 1.4, bias=True)
        self.stem = conv(4 * channels, widths[0], 3)
        self.downs = nn.ModuleList(conv(a, b, 2, stride=2) for a, b in pairwise(widths))
        self.blocks = nn.ModuleList(Block(width) for width in widths)

    def embed(self, level_features: Tensor) -> Tensor:
        return torch.relu(self.mix(torch.relu(level_features)))

    def forward(self, stem_features: Tensor, embedding: Tensor) -> list[Tensor]:
        skips = [self.blocks[0](stem_features, embedding)]
        for index, down in enumerate(self.downs):
            skips.append(self.blocks[index + 1](down(skips[-1]), embedding))
        return skips


class Backbone(nn.Module):
    """F(c_in x, ln(s) / 2) of the EDM and consistency parametrisation."""

    def __init__(self, channels: int, widths: tuple[int, ...]) -> None:
        super().__init__()
        self.channels, self.widths = channels, widths
        self.encoder = Encoder(channels, widths)
        self.ups = nn.ModuleList(conv(b, 4 * a, 1, 0.5) for a, b in pairwise(widths))
        self.blocks = nn.ModuleList(Block(width) for width in widths[:-1])
        self.head = conv(widths[0], 4 * channels, 3, 0, bias=True)

    def encode(self, folded: Tensor, level: Tensor) -> tuple[list[Tensor], Tensor]:
        embedding = self.encoder.embed(self.encoder.level(level))
        return self.encoder(self.encoder.stem(folded), embedding), embedding

    def decode(self, skips: list[Tensor], embedding: Tensor) -> Tensor:
        x = skips[-1]
        for index in reversed(range(len(self.ups))):
            x = self.blocks[index](unfold(self.ups[index](x)) + skips[index], embedding)
        return x

    def forward(self, image: Tensor, level: Tensor) -> Tensor:
        return unfold(self.head(self.decode(*self.encode(fold(image), level))))


class ControlNet(nn.Module):
    """A copy of the backbone's encoder that also sees the hints, joined to it by zero convolutions.

    Besides the backbone's output it gives `trust`, from which the sampler derives how far the hard step may move
    each pixel, and `memory`, features for the next evaluation.
    """

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        width = backbone.widths[0]
        self.backbone = backbone
        self.control = copy.deepcopy(backbone.encoder)
        self.scan = conv(SCAN_FEATURES, EMBEDDING, 1, 0.5)
        self.hint_stem = conv(4 * HINT_IMAGES * backbone.channels, width, 3, 0.5)
        self.memory_stem = conv(MEMORY, width, 1, 0.3)
        self.joins = nn.ModuleList(conv(w, w, 1, 0) for w in backbone.widths)
        self.trust_head = conv(width, 4, 1, 0, bias=True)
        self.memory_head = conv(width, MEMORY, 1, 0.3)

    def forward(
        self, image: Tensor, level: Tensor, hints: Tensor, scan: Tensor, memory: Tensor, guidance: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        folded = fold(image)
        skips, embedding = self.backbone.encode(folded, level)
        seen = self.hint_stem(fold(hints)) + self.memory_stem(memory)
        controls = self.control(
            self.control.stem(folded) + seen, self.control.embed(self.control.level(level) + self.scan(scan))
        )
        joined = [join(c) * guidance + skip for join, c, skip in zip(self.joins, controls, skips, strict=True)]
        features = self.backbone.decode(joined, embedding)
        return unfold(self.backbone.head(features)), unfold(self.trust_head(features)), self.memory_head(features)
