"""The yardsticks: a regression on named columns, plus a share of one on a modality's mean vector."""

import numpy as np
import torch
from torch import Tensor

from oncobench.config.ranges import NonNegative, Positive
from oncobench.config.settings import ModelSettings
from oncobench.kidney.base import CLINICAL, MultimodalModel
from oncobench.kidney.columns import terms_of
from oncobench.kidney.linear import LinearScore, linear_terms, named_term, term_columns
from oncobench.tasks.base import among
from oncobench.training.model import Context, Phase
from oncobench.training.samples import Batch, Data


class Settings(ModelSettings):
    """What `params` can change."""

    columns: list[str] = []  # NAME, or tests such as NAME=VALUE|OTHER=VALUE; none means every predictor
    strength: Positive = 1.0
    modality: str = ""
    scan_strength: Positive = 0.001
    scan_share: NonNegative = 0.4

    def idle(self, variant: str) -> dict[str, str]:
        return {} if self.modality else dict.fromkeys(["scan_strength", "scan_share"], "the model names no modality")


class Network(MultimodalModel):
    """The network, with its losses and phases."""

    settings: Settings  # type: ignore[assignment]  # it has no phases, and so none of their settings

    def __init__(self, settings: Settings, context: Context) -> None:
        super().__init__(settings, context)
        self.modality = settings.modality and self.require_modality(settings.modality)
        self.terms = linear_terms(settings.columns, context)
        self.clinical = LinearScore(len(self.terms) or self.widths[self.require_modality(CLINICAL)])
        self.reads = [CLINICAL, *[self.modality] * bool(self.modality)]
        self.scan = LinearScore(self.widths.get(self.modality, 0))

    def columns(self, batch: Batch) -> Tensor:
        return term_columns(batch, self.context["coding"], self.terms) if self.terms else batch[CLINICAL]

    def forward(self, batch: Batch) -> Tensor:
        logits: Tensor = self.clinical(self.columns(batch))
        if self.modality:
            logits = logits + self.settings.scan_share * torch.where(
                batch[f"{self.modality}.present"], self.scan(batch[f"{self.modality}.mean"]), 0
            )
        return logits

    def phases(self, data: Data) -> list[Phase]:
        return []

    def finish(self, data: Data) -> None:
        batch, task, targets = data.train.load(np.arange(len(data.train))), self.outcome_task, data.train.targets
        fitted, coding = (self.columns(batch), task, targets, self.settings.strength), self.context["coding"]
        terms = [named_term(term, coding) for term in self.terms] or terms_of(coding)
        self.context["coefficients"] = self.clinical.fit(*fitted).coefficients(terms, *fitted)
        if self.modality:
            present = batch[f"{self.modality}.present"]
            self.scan.fit(
                batch[f"{self.modality}.mean"][present],
                task,
                among(targets, present.numpy()),
                self.settings.scan_strength,
            )
