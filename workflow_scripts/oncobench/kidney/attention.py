"""An attention network's score as one more modality, for fusion and stacking.

A network scores its own training patients too well, and a model on top would learn to trust it too much. So several
are trained, each without a part of those patients, and a training patient is scored by the one that has not seen them.
"""

import zlib
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from oncobench.kidney.models import attention_mil
from oncobench.training.model import Group, Phase
from oncobench.training.samples import Batch, Data, Draw

MEMBERS = 3
UNSEEN = -1


class Settings(attention_mil.Settings):
    """Those of `attention-mil`."""


def held_out_by(rows: pd.DataFrame) -> Tensor:
    """For each training patient, the member that does not learn from them."""
    members = torch.tensor([zlib.crc32(patient.encode()) % MEMBERS for patient in rows.patient_id], dtype=torch.long)
    return members.masked_fill(torch.tensor((rows.reindex(columns=["split"]).split != "train").to_numpy()), UNSEEN)


class Network(attention_mil.Network):
    """Any other patient gets the members' mean."""

    members = MEMBERS

    def forward(self, batch: Batch) -> Tensor:
        scores, own = self.member_scores(batch, slice(None)), batch["held_out_by"]
        return torch.where(own == UNSEEN, scores.mean(1), scores.gather(1, own.clamp(min=0)[:, None])[:, 0])

    def member_loss(self, batch: Batch, member: int) -> Tensor:
        return self.outcome_task.loss(self.member_scores(batch, slice(member, member + 1))[:, 0], batch).mean()

    def phases(self, data: Data) -> list[Phase]:
        (whole,) = super().phases(data)
        (group,) = whole.groups
        return [
            replace(
                whole,
                name=f"member {member + 1}",
                groups=[Group([network], group.rate, group.weight_decay, group.factor)],
                loss=partial(self.member_loss, member=member),
                draw=partial(_among, whole.draw, np.flatnonzero(data.train.targets["held_out_by"] != member)),
                before=None if member else whole.before,
                validated=False,
            )
            for member, network in enumerate(self.networks)
        ]


def _among(draw: Draw, rows: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.asarray(rows[draw(labels[rows], rng)])
