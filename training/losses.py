"""The loss of each training stage."""

import random
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from .problem import Problem
from .sampler import Sampler, scalings

LOWEST_LEVEL, HIGHEST_LEVEL = 0.002, 80.0
EARLY_STEP_WEIGHT = 0.03
SAMPLE_WEIGHT = 0.5
LONE_SAMPLE_SHARE = 0.25  # of the steps that draw samples, when the batch is one image


def _levels(batch: int, mean: float, deviation: float) -> Tensor:
    return (mean + deviation * torch.randn(batch, 1, 1, 1)).exp().clamp(LOWEST_LEVEL, HIGHEST_LEVEL)


def _denoise(network: Callable[..., Tensor], noisy: Tensor, level: Tensor) -> Tensor:
    scale_in, scale_skip, scale_out = scalings(level)
    with torch.autocast("cuda", torch.bfloat16, enabled=noisy.is_cuda, cache_enabled=False):
        output = network(scale_in * noisy, level.clamp(min=LOWEST_LEVEL).log() / 2)
    return scale_skip * noisy + scale_out * output.float()


def _mean_square(x: Tensor) -> Tensor:
    return x.square().mean((1, 2, 3), keepdim=True)


def denoiser_loss(network: Callable[..., Tensor], images: Tensor) -> Tensor:
    """EDM's, over a wider range of levels."""
    level = _levels(len(images), -1.6, 1.7)
    error = _denoise(network, images + level * torch.randn_like(images), level) - images
    return _mean_square(error / scalings(level)[2]).mean()


def consistency_loss(network: Callable[..., Tensor], images: Tensor, progress: Tensor) -> Tensor:
    """Easy consistency tuning: the gap between the two levels closes as `progress` goes from 0 to 1."""
    level, noise = _levels(len(images), -1.1, 2), torch.randn_like(images)
    lower = level * (1 - (1 + 8 * torch.sigmoid(-level)) / 2 ** (2 + 4 * progress)).clamp(min=0)
    with torch.no_grad():
        target = _denoise(network, images + lower * noise, lower)
    difference = _denoise(network, images + level * noise, level) - target
    return ((_mean_square(difference) + 1e-12).sqrt() / (level - lower)).mean()


def _log_error(images: Tensor, problem: Problem) -> Tensor:
    """Negative PSNR up to a constant, so that easy and hard scans count alike. Magnitude counts more than phase."""
    truth = problem.truth
    error = _mean_square((images - truth) * problem.importance**0.5)
    if truth.shape[1] == 2:
        magnitudes = [(x.square().sum(1, keepdim=True) + 1e-8).sqrt() for x in (images, truth)]
        error = 0.6 * error + 0.7 * _mean_square(magnitudes[0] - magnitudes[1])
    return (error + 4e-6).log().mean()


def paper_loss(sampler: Sampler, problem: Problem) -> Tensor:
    """Direct reconstruction from the noised truth, at levels spread as on the paper's grid."""
    position = torch.rand(len(problem.truth), 1, 1, 1)
    level = (HIGHEST_LEVEL ** (1 / 7) + position * (0.05 ** (1 / 7) - HIGHEST_LEVEL ** (1 / 7))) ** 7
    noisy = problem.truth + level * torch.randn_like(problem.truth)
    return _log_error(sampler.denoise(problem, sampler.start(problem), noisy, level), problem)


def _crps(first: Tensor, second: Tensor) -> Tensor:
    """The two-sample CRPS of errors against zero, relative to its own size."""
    score = ((first.abs() + second.abs() - (first - second).abs()) / 2).mean((1, 2, 3))
    return (score / (first.abs() + second.abs() + 1e-5).mean((1, 2, 3)).detach()).mean() * 4


def sample_loss(first: Tensor, second: Tensor) -> Tensor:
    """A proper score of two samples' errors: on pixels, on edges, and on regions of two sizes."""
    pair = torch.cat([first, second])
    views = [pair, pair.diff(dim=2), pair.diff(dim=3), functional.avg_pool2d(pair, 4), functional.avg_pool2d(pair, 16)]
    weights = (0.4, 0.1, 0.1, 0.25, 0.15)
    return torch.stack([weight * _crps(*view.chunk(2)) for weight, view in zip(weights, views, strict=True)]).sum()


def chain_loss(sampler: Sampler, problem: Problem) -> Tensor:
    """The error of every evaluation's estimate, and the score of two samples for half of the batch."""
    states = sampler.chain(problem)
    *early, last = (_log_error(state.estimate, problem) for state in states[1:])
    loss = last + EARLY_STEP_WEIGHT * sum(early)
    sampled = len(problem.truth) // 2 or int(random.random() < LONE_SAMPLE_SHARE)
    if not sampled:
        return loss
    index = torch.arange(sampled).repeat(2)
    errors = sampler.sample(problem, states, index) - problem.truth[index]
    return loss + SAMPLE_WEIGHT * sample_loss(*errors.chunk(2))
