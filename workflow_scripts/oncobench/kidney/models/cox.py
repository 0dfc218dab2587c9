"""Cox's proportional hazards on the columns, with a ridge penalty that is chosen on the training patients."""

import numpy as np
from torch import Tensor

from oncobench.config.ranges import NonNegative
from oncobench.config.settings import ModelSettings
from oncobench.errors import ModelError
from oncobench.kidney.base import CLINICAL, MultimodalModel
from oncobench.kidney.columns import terms_of
from oncobench.kidney.linear import LinearScore, column_named, deal, out_of_fold
from oncobench.tasks.cox import RiskSets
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
        self.require_modality(CLINICAL)
        wanted = [column_named(name, context["coding"]) for name in settings.columns or context["coding"]]
        every = enumerate(terms_of(context["coding"]))
        self.terms = {place: term for place, term in every if term.predictor in wanted and not term.is_reference}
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
        self.score.fit(values, task, targets, 1 / penalty if penalty else np.inf)
        self.context |= {"penalty": penalty, "coefficients": self._coefficients(values, data, penalty)}

    def _coefficients(self, values: Tensor, data: Data, penalty: float) -> dict[str, list[float]]:
        """Each term's coefficient in its own units, with its standard error."""
        columns, targets = (values.double() - self.score.centre).numpy(), data.train.targets
        information = RiskSets(targets["time"], targets["event"]).information(columns, self.score(values).numpy())
        information += np.diag(penalty * columns.var(0, ddof=1) + 1e-12)
        if not penalty and np.linalg.cond(information) > 1e9:
            raise ModelError("some predictors are constant or follow from others. Drop them, or give a penalty.")
        errors = np.sqrt(np.diag(np.linalg.inv(information)))
        found = zip(self.terms.values(), self.score.weight.tolist(), errors.tolist(), strict=True)
        return {term.name: [weight / term.scale, error / term.scale] for term, weight, error in found}
