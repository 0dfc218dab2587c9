"""torch's optimisers, through their functional interface.

The `torch.optim` classes import the compiler, which takes longer than all the training of a small network.
`make bench ROWS=optimiser` measures it.
"""

from typing import Any

import torch
from torch.optim.adam import adam
from torch.optim.sgd import sgd

from oncobench.errors import ModelError
from oncobench.training.model import Phase

MOMENTUM, BETAS, EPSILON = 0.9, (0.9, 0.999), 1e-8
State = list[list[torch.Tensor]]


class Optimiser:
    """Adam, AdamW, or SGD with momentum."""

    def __init__(self, phase: Phase, saved: State | None) -> None:
        self.phase, self.groups = phase, [(group.parameters(), group.weight_decay) for group in phase.groups]
        # Each parameter's first and second moments, and its count of steps.
        self.state = {p: [torch.zeros_like(p), torch.zeros_like(p), p.new_zeros(())] for p in phase.parameters()}
        # A later phase of the same name may add groups at the end.
        for own, stored in zip(self.state.values(), saved or [], strict=False):
            if own[0].shape != stored[0].shape:
                raise ModelError(f"the phases named '{phase.name}' train different parameters. Give each its own name.")
            for tensor, value in zip(own, stored, strict=True):
                tensor.copy_(value)

    def state_dict(self) -> State:
        """What a later phase of the same name, or a resumed run, starts from."""
        return list(self.state.values())

    @torch.no_grad()
    def step(self, rates: list[float]) -> None:
        """Update the parameters that have a gradient, and clear it."""
        for (members, decay), rate in zip(self.groups, rates, strict=True):
            learning = [parameter for parameter in members if parameter.grad is not None]
            if learning:
                self._update(learning, rate, decay)
            for parameter in learning:
                parameter.grad = None

    def _update(self, parameters: list[Any], rate: float, decay: float) -> None:
        gradients = [parameter.grad for parameter in parameters]
        first, second, steps = map(list, zip(*(self.state[parameter] for parameter in parameters), strict=True))
        options: dict[str, Any] = {"fused": True, "lr": rate, "weight_decay": decay, "maximize": False}
        if self.phase.optimiser == "sgd":
            sgd(parameters, gradients, first, momentum=MOMENTUM, dampening=0, nesterov=False, **options)
        else:
            options |= {"beta1": BETAS[0], "beta2": BETAS[1], "eps": EPSILON, "amsgrad": False}
            decoupled = self.phase.optimiser == "adamw"
            adam(parameters, gradients, first, second, [], steps, decoupled_weight_decay=decoupled, **options)
