"""torch's fused update kernels, called directly.

The `torch.optim` classes import the compiler stack, two seconds a job, and their bookkeeping takes
longer than the whole update of a small network.
"""

from typing import Any

import torch

from oncobench.training.model import Phase

MOMENTUM, BETAS, EPSILON = 0.9, (0.9, 0.999), 1e-8


class Optimiser:
    """Adam, AdamW, or SGD with momentum."""

    def __init__(self, phase: Phase, saved: list[list[torch.Tensor]] | None) -> None:
        self.kind, self.groups = phase.optimiser, [(group.parameters(), group.weight_decay) for group in phase.groups]
        parameters = [parameter for members, _ in self.groups for parameter in members]
        # Each parameter's first and second moments, and its count of steps.
        self.state = {p: [torch.zeros_like(p), torch.zeros_like(p), p.new_zeros(())] for p in parameters}
        # A later phase of the same name may add groups at the end.
        for own, stored in zip(self.state.values(), saved or [], strict=False):
            for tensor, value in zip(own, stored, strict=True):
                tensor.copy_(value)

    def state_dict(self) -> list[list[torch.Tensor]]:
        return list(self.state.values())

    @torch.no_grad()
    def step(self, rates: list[float]) -> None:
        """Update the parameters that have a gradient, and clear it."""
        for (members, decay), rate in zip(self.groups, rates, strict=True):
            parameters: list[Any] = [parameter for parameter in members if parameter.grad is not None]
            if not parameters:
                continue
            gradients = [parameter.grad for parameter in parameters]
            first, second, steps = map(list, zip(*(self.state[parameter] for parameter in parameters), strict=True))
            if self.kind == "sgd":
                torch._fused_sgd_(
                    parameters,
                    gradients,
                    first,
                    weight_decay=decay,
                    momentum=MOMENTUM,
                    lr=rate,
                    dampening=0,
                    nesterov=False,
                    maximize=False,
                    is_first_step=False,
                )
            else:
                torch._foreach_add_(steps, 1)
                update = torch._fused_adamw_ if self.kind == "adamw" else torch._fused_adam_
                update(
                    parameters,
                    gradients,
                    first,
                    second,
                    [],
                    steps,
                    lr=rate,
                    beta1=BETAS[0],
                    beta2=BETAS[1],
                    weight_decay=decay,
                    eps=EPSILON,
                    amsgrad=False,
                    maximize=False,
                )
            for parameter in parameters:
                parameter.grad = None
