"""The yardsticks: logistic regression on named columns, plus a share of one on a modality's mean vector."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from oncobench.errors import InputError, suggest
from oncobench.kidney.base import CLINICAL, MultimodalModel
from oncobench.kidney.linear import LinearScore
from oncobench.training.model import Phase, Settings
from oncobench.training.samples import Batch, Data
from oncobench.user_table import column_key

SETTINGS = {
    "columns": [],  # NAME, or tests such as NAME=VALUE|OTHER=VALUE; none means every predictor
    "strength": 1.0,
    "modality": "",
    "scan_strength": 0.001,
    "scan_share": 0.4,
}


class Network(MultimodalModel):
    def __init__(self, settings: Settings, context: dict[str, Any]) -> None:
        super().__init__(settings, context)
        self.modality = settings["modality"] and self.require_modality(settings["modality"])
        self.clinical = LinearScore(len(settings["columns"]) or self.widths[self.require_modality(CLINICAL)])
        self.scan = LinearScore(self.widths.get(self.modality, 0))

    def column(self, batch: Batch, term: str) -> Tensor:
        if "|" in term:
            return torch.stack([self.column(batch, test) for test in term.split("|")]).amax(0)
        name, _, value = term.partition("=")
        coding = self.context["coding"]
        if (name := column_key(name)) not in coding:
            raise InputError(
                f"A logistic model reads the column '{name}', which is not a predictor of this cohort. "
                f"{suggest(name, coding)}"
            )
        values = batch["columns.raw"][:, list(coding).index(name)]
        if not value:
            return values
        try:
            return (
                values == (float(value) if coding[name]["numeric"] else coding[name]["levels"].index(value.lower()))
            ).float()
        except ValueError:
            raise InputError(f"A logistic model tests for '{term}', but that column has no such value.") from None

    def columns(self, batch: Batch) -> Tensor:
        terms = self.settings["columns"]
        return torch.stack([self.column(batch, term) for term in terms], 1) if terms else batch[CLINICAL]

    def forward(self, batch: Batch) -> Tensor:
        logits: Tensor = self.clinical(self.columns(batch))
        if self.modality:
            logits = logits + self.settings["scan_share"] * torch.where(
                batch[f"{self.modality}.present"], self.scan(batch[f"{self.modality}.mean"]), 0
            )
        return logits

    def phases(self, data: Data) -> list[Phase]:
        return []

    def finish(self, data: Data) -> None:
        batch, labels = data.train.load(np.arange(len(data.train))), data.train.labels
        self.clinical.fit(self.columns(batch), labels, self.settings["strength"])
        if self.modality:
            present = batch[f"{self.modality}.present"]
            self.scan.fit(
                batch[f"{self.modality}.mean"][present], labels[present.numpy()], self.settings["scan_strength"]
            )
