"""Cox's proportional hazards on the columns, with a ridge penalty that is chosen on the training patients."""

import numpy as np
from torch import Tensor

from oncobench.config.ranges import NonNegative
from oncobench.config.settings import ModelSettings
from oncobench.errors import ModelError
from oncobench.kidney.base import CLINICAL, MultimodalModel
from oncobench.kidney.columns import terms_of
from oncobench.kidney.linear import LinearScore, column_named, deal, out_of_fold
from oncobench.tasks.survival import Survival
from oncobench.training.model import Context, Phase
from oncobench.training.samples import Batch, Data

PENALTIES = [1000, 300, 100, 30, 10, 3, 1, 0.1]
INNER_FOLDS, REPEATS = 5, 3


class Settings(ModelSettings):
    """What `params` can change."""

    penalty: NonNegative | None = None  # times half the squares of the standardised coefficients
    columns: list[str] = []  # none means every predictor


class Network(MultimodalModel):
    """Each category is measured against its column's first."""

    settings: Settings  # type: ignore[assignment]  # it has no phases, and so none of their settings

    def __init__(self, settings: Settings, context: Context) -> None:
        super().__init__(settings, context)
        if not isinstance(self.outcome_task, Survival):
            raise ModelError("cox needs the task survival. For a binary label, use logistic.")
        self.reads = [self.require_modality(CLINICAL)]
        wanted = [column_named(name, context["coding"]) for name in settings.columns or context["coding"]]
        every = enumerate(terms_of(context["coding"]))
        self.terms = {place: term for place, term in every if term.predictor in wanted and term.level != 0}
        self.score = LinearScore(len(self.terms))

    def forward(self, batch: Batch) -> Tensor:
        scores: Tensor = self.score(batch[CLINICAL][:, list(self.terms)])
        return scores

    def phases(self, data: Data) -> list[Phase]:
        return []

    def finish(self, data: Data) -> None:
        task, targets = self.outcome_task, data.train.targets
        values = data.train.load(np.arange(len(data.train)))[CLINICAL][:, list(self.terms)]
        folds = [deal(data.train.labels, INNER_FOLDS) for _ in range(REPEATS)]

        def held_out_surprise(penalty: float) -> float:
            scores = (out_of_fold(values, task, targets, fold, (1 / penalty, False)) for fold in folds)
            return sum(task.surprise(targets, repeat) for repeat in scores)

        penalty = min(PENALTIES, key=held_out_surprise) if self.settings.penalty is None else self.settings.penalty
        fitted = values, task, targets, 1 / penalty if penalty else np.inf
        coefficients = self.score.fit(*fitted).coefficients(list(self.terms.values()), *fitted)
        self.context |= {"penalty": penalty, "coefficients": coefficients}
