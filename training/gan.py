"""The conditional Wasserstein GAN: rcGAN's reward and its tuning (Bendel, Ahmad and Schniter 2023), and
pcaGAN's two terms (2024). Its generator is a ControlNet and one hard step."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn

from .optimiser import Optimiser
from .problem import Problem
from .sampler import Sampler

ADVERSARIAL_WEIGHT, PENALTY_WEIGHT, DRIFT_WEIGHT, PCA_WEIGHT = 1e-2, 10, 1e-3, 1e-2
PCA_SAMPLES, PCA_SHARE = 10, 0.01
TRUE_GAP = 10 * math.log10(4 / 3)  # what the mean of two posterior samples gains over one, in dB
TUNING_RATE = 0.01


def _size(x: Tensor) -> Tensor:
    return x.abs().mean((1, 2, 3), keepdim=True)


def critic(channels: int) -> nn.Module:
    """Scores patches, from an image's difference to the hint and from the hint."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise((2 * channels, 24, 48, 64)):
        layers += [nn.Conv2d(inputs, outputs, 4, 2, 1), nn.LeakyReLU(0.2)]
    return nn.Sequential(*layers, nn.Conv2d(64, 1, 1))


def reward_loss(truth: Tensor, first: Tensor, second: Tensor, reward: Tensor | float) -> Tensor:
    """The mean's L1 error, less a reward for the spread. At 1.25, Gaussian samples are best at the true spread."""
    deviation = (first - second) / math.sqrt(2)
    return _size(truth - (first + second) / 2) - reward * math.sqrt(1 / (3 * math.pi)) * _size(deviation)


def pca_losses(truth: Tensor, samples: Tensor) -> tuple[Tensor, Tensor]:
    """The first principal component should point along the error, and have its variance."""
    mean = samples.mean(0).detach()
    centred, error = (samples - mean).flatten(1), (truth - mean).flatten()
    gram, weights = centred @ centred.T, torch.linspace(-1, 2, len(samples))
    for _ in range(30):  # a decomposition cannot run in a CUDA graph
        weights = nn.functional.normalize(gram @ weights, dim=0)
    component = weights @ centred
    direction, variance = nn.functional.normalize(component, dim=0), component.square().sum() / len(samples)
    seen = (torch.cat([centred[1:], error[None]]) @ direction).square().mean().detach()
    return -((direction @ error) ** 2) / error.square().sum().detach(), (1 - seen / variance) ** 2


class Adversary:
    def __init__(self, channels: int) -> None:
        self.critic = critic(channels)
        self.optimiser = Optimiser(self.critic)
        self.optimiser.rate.fill_(1e-3)
        self.reward = torch.full((), 1.25)

    def _score(self, images: Tensor, hint: Tensor, scale: Tensor) -> Tensor:
        return self.critic(torch.cat([(images - hint) / scale, hint], 1)).mean((1, 2, 3))

    def _train_critic(self, truth: Tensor, fake: Tensor, hint: Tensor, scale: Tensor) -> None:
        blend = truth.lerp(fake, torch.rand(len(truth), 1, 1, 1)).requires_grad_()
        (slope,) = torch.autograd.grad(self._score(blend, hint, scale).sum(), blend, create_graph=True)
        steepness = (slope * scale).flatten(1).norm(dim=1) * slope[0].numel() ** 0.5  # for each root mean square
        real = self._score(truth, hint, scale)
        penalty = PENALTY_WEIGHT * (steepness - 1) ** 2 + DRIFT_WEIGHT * real**2
        self.optimiser.step((self._score(fake, hint, scale) - real + penalty).mean())

    @torch.no_grad()
    def _tune(self, truth: Tensor, first: Tensor, second: Tensor) -> None:
        """Every step has new scans, so they serve as validation."""
        one, other, mean = (
            (x.norm(dim=1) - truth.norm(dim=1)).square().mean((1, 2)) for x in (first, second, (first + second) / 2)
        )
        gap = 10 * ((one + other) / (2 * mean)).log10().mean().nan_to_num(0)
        self.reward.add_(TUNING_RATE * (TRUE_GAP - gap)).clamp_(0.5, 2)

    def loss(self, sampler: Sampler, problem: Problem) -> Tensor:
        """The generator's, after a step of the critic. Each image counts relative to its hint's error."""
        start, truth = sampler.start(problem), problem.truth
        first, second = sampler.sample(problem, [start], torch.arange(len(truth)).repeat(2)).chunk(2)
        scale = _size(truth - start.estimate) + 1e-3
        self._train_critic(truth, first.detach(), start.estimate, scale)
        self._tune(truth, first, second)
        fooled = self._score(second, start.estimate, scale).mean()
        return (reward_loss(truth, first, second, self.reward.clone()) / scale).mean() - ADVERSARIAL_WEIGHT * fooled


def pca_loss(sampler: Sampler, problem: Problem, progress: Tensor) -> Tensor:
    """Of the batch's first scan."""
    samples = sampler.sample(problem, [sampler.start(problem)], torch.zeros(PCA_SAMPLES, dtype=torch.long))
    vectors, values = pca_losses(problem.truth[0], samples)
    scale = _size(problem.truth[:1] - samples.detach()).mean()
    first, second = samples.chunk(2)
    rewarded = reward_loss(problem.truth[:1], first, second, 1.25).mean() / scale
    return rewarded + PCA_WEIGHT * ((progress > 0.25) * vectors + (progress > 0.5) * values)
