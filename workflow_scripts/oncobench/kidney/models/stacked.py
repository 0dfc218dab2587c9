"""A model for small cohorts: penalised regressions per modality, stacked on their out-of-fold scores.

The stacking weights cannot be negative, so a modality that does not help drops out. Every choice
is made in inner folds of the training patients.
"""

import numpy as np
import torch
from torch import Tensor, nn

from oncobench.config.ranges import NonNegative, OneOrMore, TwoOrMore
from oncobench.config.settings import ModelSettings
from oncobench.kidney.base import CLINICAL, MultimodalModel
from oncobench.kidney.linear import LinearScore, deal, linear_terms, out_of_fold, term_columns
from oncobench.tasks.base import Columns, Task, among
from oncobench.training.model import Context, Phase
from oncobench.training.samples import Batch, Data


class Settings(ModelSettings):
    """What `params` can change."""

    inner_folds: TwoOrMore = 5
    repeats: OneOrMore = 3
    shrinkage: NonNegative = 2.0
    attention: str = ""
    risk_factors: list[str] = []  # terms known to matter, as for `logistic`; they get a learner of their own


RISK_FACTORS = "risk factors"
# Candidates as (C, lasso). The best ridge and the best lasso of the columns both enter the stack.
COLUMN_RIDGES, COLUMN_LASSOS = [(0.003, False), (0.03, False), (0.3, False)], [(0.02, True), (0.05, True), (0.15, True)]
RISK_RIDGES = [(0.03, False), (1.0, False)]
SCAN_RIDGES = [(1e-4, False), (1e-3, False), (1e-2, False)]
FEWEST_EVENTS = 8  # a modality with fewer deaths among its training patients cannot be judged


class Network(MultimodalModel):
    """The network, with its losses and phases."""

    settings: Settings  # type: ignore[assignment]  # it has no phases, and so none of their settings

    weights: Tensor
    bias: Tensor

    def __init__(self, settings: Settings, context: Context) -> None:
        super().__init__(settings, context)
        self.plan = [
            (name, grid)
            for name, width in self.widths.items()
            for grid in (
                [COLUMN_RIDGES, COLUMN_LASSOS] if name == CLINICAL else [SCAN_RIDGES if width > 1 else RISK_RIDGES]
            )
        ]
        self.terms = linear_terms(settings.risk_factors, context)
        if self.terms:
            self.plan.append((RISK_FACTORS, RISK_RIDGES))
        widths = self.widths | {RISK_FACTORS: len(self.terms)}
        self.learners = nn.ModuleList(LinearScore(widths[name]) for name, _ in self.plan)
        self.register_buffer("weights", torch.zeros(len(self.plan), dtype=torch.float64))
        self.register_buffer("bias", torch.zeros((), dtype=torch.float64))

    def inputs(self, batch: Batch, name: str) -> tuple[Tensor, Tensor]:
        if name == RISK_FACTORS:
            terms = term_columns(batch, self.context["coding"], self.terms)
            return terms, batch[f"{CLINICAL}.present"]
        return batch[name if name == CLINICAL else f"{name}.mean"], batch[f"{name}.present"]

    def forward(self, batch: Batch) -> Tensor:
        scores = []
        for (name, _), learner in zip(self.plan, self.learners, strict=True):
            values, present = self.inputs(batch, name)
            scores.append(torch.where(present, learner(values), 0))
        return torch.stack(scores, 1) @ self.weights + self.bias

    def phases(self, data: Data) -> list[Phase]:
        return []

    def finish(self, data: Data) -> None:
        batch, labels = data.train.load(np.arange(len(data.train))), data.train.labels
        task, targets = self.outcome_task, data.train.targets
        folds = [deal(labels, self.settings.inner_folds) for _ in range(self.settings.repeats)]
        held_out = np.zeros((len(folds), len(labels), len(self.plan)))
        for position, (name, grid) in enumerate(self.plan):
            values, present = self.inputs(batch, name)
            values, has = values[present], present.numpy()
            if name != CLINICAL and np.bincount(labels[has], minlength=2).min() < FEWEST_EVENTS:
                continue
            own = among(targets, has)
            tried = {
                choice: np.stack([out_of_fold(values, task, own, fold[has], choice) for fold in folds])
                for choice in grid
            }
            best = max(tried, key=lambda choice: np.mean([task.ranks(own, scores) for scores in tried[choice]]))
            held_out[:, has, position] = tried[best]
            self.learners[position] = LinearScore(values.shape[1]).fit(values, task, own, *best)
        stack = _stack(held_out, task, targets, self.settings.shrinkage)
        self.weights, self.bias = torch.from_numpy(stack[:-1]), torch.tensor(stack[-1])
        # For calibrated probabilities, the prevalence is the threshold with the best balanced accuracy.
        self.threshold.fill_(labels.mean())


def _stack(held_out: np.ndarray, task: Task, targets: Columns, shrinkage: float) -> np.ndarray:
    """Non-negative weights and a free bias. The loss is unweighted, which calibrates the result."""
    from scipy.optimize import minimize

    def loss(stack: np.ndarray) -> float:
        surprises = [task.surprise(targets, repeat) for repeat in held_out @ stack[:-1] + stack[-1]]
        return float(np.mean(surprises) + shrinkage * stack[:-1] @ stack[:-1])

    count = held_out.shape[2]
    return np.asarray(
        minimize(loss, np.zeros(count + 1), method="L-BFGS-B", bounds=[(0, None)] * count + [(None, None)]).x
    )
