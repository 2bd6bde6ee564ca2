"""One network in training. On a GPU its whole step, simulation included, is a CUDA graph on a stream of its own."""

import random
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from . import gan, losses, model_files
from .cpu_layers import accelerated
from .ct_scans import CtScans
from .image_scans import ImageScans, PairScans
from .mri_scans import MriScans
from .networks import Backbone, ControlNet
from .optimiser import Optimiser
from .problem import Problem
from .recipes import CHANNELS, RECIPES, WIDTHS
from .sampler import Sampler

PRIOR_STAGES = ("denoiser", "consistency")
VALIDATION_SAMPLES = 4
Scans = CtScans | MriScans | ImageScans | PairScans


def _resume(modality: str, stage: str, folders: list[Path]) -> Backbone | ControlNet:
    """The stage's own weights from the first folder that has them, or else those of the stage before."""
    network: Backbone | ControlNet = Backbone(CHANNELS[modality], WIDTHS)
    for path in (folder / f"{modality}-{stage}.onnx" for folder in folders):
        if path.exists():
            if stage not in PRIOR_STAGES:
                network = ControlNet(Backbone(CHANNELS[modality], WIDTHS))
            model_files.load(network, path)
            return network
    if stage == "denoiser":
        return network
    if stage != "consistency" and (start := RECIPES[modality][stage].start):
        return _resume(start.split("-")[0], start.split("-")[1], folders)
    previous = _resume(modality, "denoiser" if stage == "consistency" else "consistency", folders)
    assert isinstance(previous, Backbone)
    return previous if stage == "consistency" else ControlNet(previous)


class Job:
    def __init__(self, name: str, scans: Scans, folders: list[Path], batch: int, compiled: bool) -> None:
        self.name, self.scans = name, scans
        self.modality, self.stage = name.split("-", 1)
        self.batch = batch if self.modality == "ct" and self.stage not in PRIOR_STAGES else 2 * batch
        self.recipe = None if self.stage in PRIOR_STAGES else RECIPES[self.modality][self.stage]
        self.network = _resume(self.modality, self.stage, folders).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        if self.recipe and self.recipe.renoise:
            self.network.backbone.requires_grad_(False)
        self.evaluate: Callable[..., Any] = self.network
        if compiled:
            self.evaluate = torch.compile(self.network, dynamic=False)
        elif torch.get_default_device().type == "cpu":
            self.evaluate = accelerated(self.network)
        self.optimiser = Optimiser(self.network)
        self.progress, self.loss, self.steps = torch.zeros(()), torch.zeros(()), 0
        self.shares = list(scans.shares) if self.recipe else [1.0]
        self.adversary = gan.Adversary(CHANNELS[self.modality]) if self.recipe and self.recipe.adversarial else None
        if self.adversary:
            self.shares, self.batch = [1 - gan.PCA_SHARE, gan.PCA_SHARE], batch
        self.stream = torch.cuda.Stream() if self.loss.is_cuda else None
        self.queued: list[torch.cuda.Event] = []
        self.runners: list[Callable[[], None]] = []

    def _loss(self, setting: int) -> Tensor:
        if self.recipe:
            sampler, problem = Sampler(self.evaluate, self.recipe), self.scans.scan(self.batch, setting)
            if self.adversary:
                return (
                    gan.pca_loss(sampler, problem, self.progress) if setting else self.adversary.loss(sampler, problem)
                )
            return (losses.paper_loss if self.recipe.renoise else losses.chain_loss)(sampler, problem)
        assert isinstance(self.scans, CtScans | MriScans)
        images = self.scans.images(self.batch)
        if self.stage == "denoiser":
            return losses.denoiser_loss(self.evaluate, images)
        return losses.consistency_loss(self.evaluate, images, self.progress)

    def _step(self, setting: int) -> None:
        loss = self._loss(setting)
        self.optimiser.step(loss)
        self.loss.lerp_(loss.detach().nan_to_num(), 0.02)

    def prepare(self, settings: int) -> None:
        """Readies a step for each of the first `settings` scan geometries."""
        self.shares = self.shares[:settings]
        if not self.stream:
            self.runners = [lambda setting=setting: self._step(setting) for setting in range(len(self.shares))]  # type: ignore[misc]
            return
        torch.cuda.synchronize()
        pool = torch.cuda.graph_pool_handle()
        with torch.cuda.stream(self.stream):
            self._step(0)
            for setting in range(len(self.shares)):
                if self.recipe:  # builds the projector and the FFT plans, which a capture cannot
                    problem = self.scans.scan(self.batch, setting)
                    prior = problem.backprojection().requires_grad_()
                    problem.solve(prior, torch.ones(()), 2).sum().backward()
                torch.cuda.synchronize()
                graph = torch.cuda.CUDAGraph()
                graph.capture_begin(pool)
                self._step(setting)
                graph.capture_end()
                self.runners.append(graph.replay)

    def advance(self, progress: float, rate: float) -> None:
        """Takes a step, unless the GPU still has two of this job's to do."""
        self.queued = [event for event in self.queued if not event.query()]
        if len(self.queued) > 1:
            return
        with torch.cuda.stream(self.stream):
            self.progress.fill_(progress)
            self.optimiser.rate.fill_(rate * min(1, (self.steps + 1) / 60))
            random.choices(self.runners, self.shares)[0]()
        if self.stream:
            self.queued.append(self.stream.record_event())
        self.steps += 1

    def _psnr(self, images: Tensor, problem: Problem) -> str:
        return f"{self.scans.psnr(images, problem.truth).mean():.2f}"

    def _score_chain(self, sampler: Sampler, problem: Problem) -> str:
        states = sampler.chain(problem)
        scores = " ".join(self._psnr(state.estimate, problem) for state in states)
        if sampler.recipe.renoise:
            return scores
        index = torch.arange(len(problem.truth))
        samples = torch.stack([sampler.sample(problem, states, index) for _ in range(VALIDATION_SAMPLES)])
        ratio = samples.var(0).sum((1, 2, 3)) / (states[-1].estimate - problem.truth).square().sum((1, 2, 3))
        return f"{scores}; spread {ratio.mean():.2f}"

    def _score_gan(self, sampler: Sampler, problem: Problem) -> str:
        problem = problem.select(index := torch.arange(min(8, len(problem.truth))))
        start = sampler.start(problem)
        samples = torch.stack([sampler.sample(problem, [start], index) for _ in range(8)])
        images = {"hint": start.estimate, "one sample": samples[0], "mean of 8": samples.mean(0)}
        return ", ".join(f"{name} {self._psnr(image, problem)}" for name, image in images.items())

    @torch.no_grad()
    def validate(self) -> str:
        """PSNR on `pool` after each evaluation, and the samples' variance over the squared error."""
        lines = [f"{self.name}: {self.steps} steps of {self.batch}, loss {self.loss.item():.4f}"]
        if self.recipe:
            sampler = Sampler(self.network, self.recipe)
            with torch.random.fork_rng():
                torch.manual_seed(0)
                for name, problem in self.scans.validation().items():
                    score = self._score_gan if self.adversary else self._score_chain
                    lines.append(f"  {name}: {score(sampler, problem)}")
        return "\n".join(lines)

    def save(self, folder: Path) -> None:
        metadata = model_files.describe(self.modality, self.stage, self.recipe)
        model_files.save(self.network, metadata, folder / f"{self.name}.onnx")
