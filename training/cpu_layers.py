"""The networks' layers as a CPU trains them: 3 x 3 convolutions by the engine's Winograd kernels, the others as matrix
products."""

import copy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from conrecon.binding import Winograd

from .networks import Block

_G = torch.tensor([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]], device="cpu") / 24
_TAPS_TO_POINTS = torch.kron(_G, _G)


def _expand(weight: Tensor) -> Tensor:
    """From [outputs, inputs, 3, 3] to the kernels' layout."""
    taps = weight.unflatten(0, (-1, Winograd.PANEL)).permute(3, 4, 0, 2, 1)
    return _TAPS_TO_POINTS @ taps.reshape(9, -1)


def _dense(x: Tensor) -> Tensor:
    return x.permute(0, 2, 3, 1).contiguous().permute(0, 3, 1, 2)


def _layers(source: Tensor, target: Tensor) -> list[Winograd]:
    shape = (*source.shape[2:], source.shape[1], target.shape[1])
    return [Winograd(*shape, one.data_ptr(), other.data_ptr()) for one, other in zip(source, target, strict=True)]


def _convolve(x: Tensor, weights: Tensor, shift: Tensor | None = None, residual: Tensor | None = None) -> Tensor:
    """Images are dense, channels last. A shift, [batch, outputs], is followed by a ReLU."""
    target = torch.empty(len(x), *x.shape[2:], weights.shape[1] // x.shape[1]).permute(0, 3, 1, 2)
    for index, layer in enumerate(_layers(x, target)):
        layer.weights = weights.data_ptr()
        if shift is not None:
            layer.shift, layer.relu = shift[index].data_ptr(), True
        if residual is not None:
            layer.residual = residual[index].data_ptr()
        layer.run()
    return target


def _weight_gradient(x: Tensor, gradient: Tensor) -> Tensor:
    inputs, outputs = x.shape[1], gradient.shape[1]
    sums = torch.zeros(len(_TAPS_TO_POINTS), inputs * outputs)
    for layer in _layers(x, gradient):
        layer.add_gradient(sums.numpy())
    taps = (_TAPS_TO_POINTS.T @ sums).view(3, 3, -1, inputs, Winograd.PANEL)
    return taps.permute(2, 4, 0, 1, 3).flatten(0, 1).permute(0, 3, 1, 2)


def _expanded(weight: Tensor) -> tuple[Tensor, Tensor]:
    """For a convolution, and for its adjoint."""
    weight = weight.detach()
    return _expand(weight), _expand(weight.transpose(0, 1).flip(2, 3))


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor) -> Tensor:
        x = _dense(x)
        forward, context.adjoint = _expanded(weight)
        context.save_for_backward(x)
        return _convolve(x, forward)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor]:
        gradient = _dense(gradients[0])
        return _convolve(gradient, context.adjoint), _weight_gradient(context.saved_tensors[0], gradient)


class _Residual(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, shift: Tensor, expanded: list[Tensor], *_weights: Tensor) -> Tensor:
        x, context.expanded = _dense(x), expanded
        inner = _convolve(x, expanded[0], shift=shift.flatten(1).expand(len(x), -1).contiguous())
        context.save_for_backward(x, inner)
        return _convolve(inner, expanded[2], residual=x)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (x, inner), gradient = context.saved_tensors, _dense(gradients[0])
        inside = _dense(torch.ops.aten.threshold_backward(_convolve(gradient, context.expanded[3]), inner, 0))
        return (
            _convolve(inside, context.expanded[1], residual=gradient),
            inside.sum((2, 3), keepdim=True),
            None,
            _weight_gradient(x, inside) if context.needs_input_grad[3] else None,
            _weight_gradient(inner, gradient) if context.needs_input_grad[4] else None,
        )


class _FastBlock(nn.Module):
    def __init__(self, block: Block) -> None:
        super().__init__()
        self.shift, self.weights = _FastConvolution(block.shift), (block.first.weight, block.second.weight)
        self.versions: list[int] = []
        self.expanded: list[Tensor] = []

    def forward(self, x: Tensor, embedding: Tensor) -> Tensor:
        if (versions := [weight._version for weight in self.weights]) != self.versions:
            self.versions, self.expanded = versions, [part for weight in self.weights for part in _expanded(weight)]
        return _Residual.apply(x, self.shift(embedding), self.expanded, *self.weights)


class _FastConvolution(nn.Module):
    """3 x 3, or with the stride of its size."""

    def __init__(self, layer: nn.Conv2d) -> None:
        super().__init__()
        self.weight, self.bias = layer.weight, layer.bias

    def forward(self, x: Tensor) -> Tensor:
        outputs, inputs, size, _ = self.weight.shape
        if size != 3:
            blocks = x.unflatten(3, (-1, size)).unflatten(2, (-1, size)).permute(0, 2, 4, 3, 5, 1).flatten(3)
            return functional.linear(blocks, self.weight.permute(0, 2, 3, 1).flatten(1), self.bias).permute(0, 3, 1, 2)
        more_inputs, more_outputs = -inputs % Winograd.PANEL, -outputs % Winograd.PANEL
        if more_inputs:
            x = functional.pad(x.permute(0, 2, 3, 1), (0, more_inputs)).permute(0, 3, 1, 2)
        out = _Convolution.apply(x, functional.pad(self.weight, (0, 0, 0, 0, 0, more_inputs, 0, more_outputs)))
        if more_outputs:
            out = out.permute(0, 2, 3, 1)[..., :outputs].permute(0, 3, 1, 2)
        return out if self.bias is None else out + self.bias[:, None, None]


def _replace_layers(module: nn.Module) -> None:
    for name, child in module.named_children():
        if isinstance(child, Block):
            setattr(module, name, _FastBlock(child))
        elif isinstance(child, nn.Conv2d):
            setattr(module, name, _FastConvolution(child))
        else:
            _replace_layers(child)


def accelerated(network: nn.Module) -> nn.Module:
    """The same function of the same parameters."""
    twin = copy.deepcopy(network, {id(value): value for value in network.parameters()})
    _replace_layers(twin)
    return twin
