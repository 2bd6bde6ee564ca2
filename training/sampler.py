"""The network and the hard step in turn: the twin of recon/cosign.c."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from .networks import MEMORY
from .problem import Problem
from .recipes import DATA_DEVIATION, Recipe

HINT_SPREAD = 0.3
HINT_ITERATIONS = 8
RENOISE_SPREAD = 0.03  # the error assumed of a network that was not trained through the hard step


def scalings(level: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """EDM's c_in, c_skip and c_out."""
    scale_in = (level**2 + DATA_DEVIATION**2).rsqrt()
    return scale_in, (DATA_DEVIATION * scale_in) ** 2, level * DATA_DEVIATION * scale_in


def _channels_last(x: Tensor) -> Tensor:
    """With the same strides every time, even for one channel."""
    n, c, h, w = x.shape
    return x.permute(0, 2, 3, 1).contiguous().flatten().view(n, h, w, c).permute(0, 3, 1, 2)


@dataclass
class State:
    estimate: Tensor
    correction: Tensor  # what the last hard step changed, over that evaluation's level
    memory: Tensor


class Sampler:
    def __init__(self, network: Callable[..., tuple[Tensor, Tensor, Tensor]], recipe: Recipe) -> None:
        self.network, self.recipe = network, recipe

    @torch.no_grad()
    def start(self, problem: Problem) -> State:
        if self.recipe.hint == "tv":
            hint = problem.tv()
        elif self.recipe.hint == "backprojection":
            hint = problem.backprojection()
        else:
            hint = problem.solve(torch.zeros_like(problem.truth), torch.full((), HINT_SPREAD), HINT_ITERATIONS)
        batch, _, rows, columns = hint.shape
        return State(hint, torch.zeros_like(hint), torch.zeros(batch, MEMORY, rows // 2, columns // 2))

    def _evaluate(self, problem: Problem, hint: Tensor, state: State, image: Tensor, level: Tensor) -> list[Tensor]:
        hints = torch.cat([hint, state.estimate, 4 * state.correction], 1)
        scan = torch.stack([problem.noise.log() / 2 + 2, problem.density.log() + 2], 1)[..., None, None]
        images = [_channels_last(x) for x in (scalings(level)[0] * image, hints, state.memory)]
        if torch.is_grad_enabled():  # alike in every call, so that one compiled graph serves them all
            images = [x if x.requires_grad else x.detach().requires_grad_() for x in images]
        with torch.autocast("cuda", torch.bfloat16, enabled=image.is_cuda, cache_enabled=False):
            guidance = torch.ones(1, 1, 1, 1, dtype=torch.bfloat16 if image.is_cuda else torch.float32)
            outputs = self.network(images[0], level.log() / 2, images[1], scan, images[2], guidance)
        return [output.float() for output in outputs]

    def denoise(self, problem: Problem, start: State, noisy: Tensor, level: Tensor) -> Tensor:
        """The paper's f(x_s, hint, s)."""
        _, scale_skip, scale_out = scalings(level)
        return scale_skip * noisy + scale_out * self._evaluate(problem, start.estimate, start, noisy, level)[0]

    def refine(self, problem: Problem, hint: Tensor, state: State, level: float, sample: bool = False) -> State:
        """One evaluation that corrects the estimate, or with `sample` perturbs it, then the hard step."""
        image, seen_level = state.estimate, level
        if sample:
            seen_level = self.recipe.sample_level
            image = image + seen_level * torch.randn_like(image)
        output, trust, memory = self._evaluate(
            problem, hint, state, image, torch.full((len(image), 1, 1, 1), seen_level)
        )
        proposal = state.estimate + level * output
        if torch.is_grad_enabled() and not self.recipe.through_hard_step:
            return State(proposal, state.correction, memory)
        spread = 0.3 * level * (trust / 2 + (1 + trust**2 / 4).sqrt()) ** 2  # near exp(trust), with tame tails
        estimate = problem.solve(proposal, spread, self.recipe.solver_iterations)
        return State(estimate, (estimate - proposal) / level, memory)

    def chain(self, problem: Problem) -> list[State]:
        """The hint, then the state after each evaluation."""
        states = [self.start(problem)]
        start = states[0]
        for level in self.recipe.levels:
            if self.recipe.renoise:
                noisy = states[-1].estimate + level * torch.randn_like(start.estimate)
                proposal = self.denoise(problem, start, noisy, torch.full((len(noisy), 1, 1, 1), level))
                estimate = problem.solve(proposal, torch.full((), RENOISE_SPREAD), self.recipe.solver_iterations)
                states.append(State(estimate, start.correction, start.memory))
            else:
                states.append(self.refine(problem, start.estimate, states[-1], level))
        return states

    def sample(self, problem: Problem, states: list[State], index: Tensor) -> Tensor:
        """One posterior sample for each batch position in `index`."""
        last = State(**{name: value.detach()[index] for name, value in vars(states[-1]).items()})
        hint = states[0].estimate[index]
        return self.refine(problem.select(index), hint, last, self.recipe.levels[-1], sample=True).estimate
