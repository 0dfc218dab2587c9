"""From a patient's columns and scans to one vector per modality. All of it is fitted on training patients."""

from functools import partial

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from oncobench.config.settings import ModelSettings
from oncobench.kidney.base import CLINICAL, layers
from oncobench.kidney.clusters import fit_clusters, nearest_cluster
from oncobench.kidney.columns import as_numbers, encode, fit_coding
from oncobench.kidney.doubts import FAR_BEYOND, FAR_VECTOR, remoteness
from oncobench.kidney.patients import Scans
from oncobench.storage.tables import predictors_of
from oncobench.training.model import Context, Group, Model, Phase
from oncobench.training.samples import Batch, Data, TensorSamples, oversampled

# Epochs, optimiser, extra copies of each death, and noise. Other modalities train like slides.
RECIPES = {"ct": (60, "sgd", 8, 0.0), "mri": (60, "adam", 16, 0.0), "wsi": (100, "adamw", 8, 0.005)}
BAGS_PER_STEP = 10
WARM_UP_SHARES = [0, 2 / 9, 4 / 9]  # of MRI survivors, added to a balanced set over three phases
WARM_UP_EPOCHS = 10


class Settings(ModelSettings):
    """From the cohort's keys. `raw` is the authors' coding, without standardising."""

    selection: str = "mil"
    normal_tissue: bool = True
    raw: bool = False


class Standardiser(nn.Module):
    """Centres and scales each vector by its nearest cluster."""

    centres: Tensor
    deviations: Tensor

    def __init__(self, clusters: int, width: int) -> None:
        super().__init__()
        self.register_buffer("centres", torch.zeros(clusters, width))
        self.register_buffer("deviations", torch.ones(clusters, width))

    def forward(self, vectors: np.ndarray) -> Tensor:
        own = nearest_cluster(vectors, self.centres.cpu().numpy())
        return (torch.from_numpy(vectors).to(self.centres.device) - self.centres[own]) / self.deviations[own]


class Network(Model):
    """Scores each scan by multiple-instance learning: a patient's logit is that of their worst scan."""

    settings: Settings

    def __init__(self, settings: Settings, context: Context) -> None:
        super().__init__(settings, context)
        self.modalities: dict[str, dict[str, int]] = context["modalities"]
        self.standardisers = nn.ModuleList(Standardiser(**shape) for shape in self.modalities.values())
        widths = [shape["width"] for shape in self.modalities.values()] if settings.selection == "mil" else []
        self.scorers = nn.ModuleList(
            nn.Sequential(nn.Dropout(0.2), layers(width, *[512] * (width > 512), 256, 128, 1)) for width in widths
        )
        self.training_bags: list[tuple[Tensor, Tensor]] = []

    @classmethod
    def start(
        cls, settings: Settings, rows: pd.DataFrame, scans: Scans, task: str, device: torch.device
    ) -> tuple["Network", Data]:
        """Fit the coding and the standardisers, and return the model with what its scorers learn from."""
        fitted = {}
        for modality in sorted(scans.table.modality.unique()):
            own = scans.of(modality, rows.sample_id)
            if len(own):
                vectors = np.stack(own.vector)
                released = bool(own.get("released", pd.Series([0])).any()) and modality != "wsi"
                fitted[modality] = (
                    (np.zeros_like(vectors[:1]), np.ones_like(vectors[:1]))
                    if settings.raw
                    else fit_clusters(vectors, released)
                )
        shapes = {
            modality: dict(zip(("clusters", "width"), centres.shape, strict=True))
            for modality, (centres, _) in fitted.items()
        }
        model = cls(
            settings, {"task": task, "modalities": shapes, "coding": fit_coding(predictors_of(rows), settings.raw)}
        )
        for standardiser, (centres, deviations) in zip(model.standardisers, fitted.values(), strict=True):
            standardiser.centres, standardiser.deviations = torch.from_numpy(centres), torch.from_numpy(deviations)
        model.to(device)
        model.training_bags = [
            model.bags(position, scans.of(modality, rows.sample_id), len(rows))
            for position, modality in enumerate(shapes)
        ]
        model.context["usual_remoteness"] = {
            modality: float(np.percentile(remoteness(vectors.cpu().numpy()), 99))
            for modality, (vectors, _) in zip(shapes, model.training_bags, strict=True)
        }
        labels = torch.from_numpy(model.outcome_task.targets(rows)["label"])
        train = TensorSamples({"label": labels, "row": torch.arange(len(rows))}, device)
        return model, Data(train, train)

    def bags(self, position: int, own: pd.DataFrame, patients: int) -> tuple[Tensor, Tensor]:
        """The standardised vectors, and for each patient their positions, padded with -1."""
        width = list(self.modalities.values())[position]["width"]
        vectors = self.standardisers[position](np.stack(own.vector) if len(own) else np.zeros((1, width), np.float32))
        slots = own.groupby("row").cumcount().to_numpy()
        members = np.full((patients, slots.max(initial=0) + 1), -1)
        members[own.row.to_numpy(), slots] = np.arange(len(own))
        return vectors, torch.from_numpy(members).to(vectors.device)

    def loss(self, batch: Batch, position: int, noise: float, positive_weight: float) -> Tensor:
        vectors, members = self.training_bags[position]
        members = members[batch["row"]]
        real = vectors[members[members >= 0]]
        logits = self.scorers[position](real.add(torch.randn_like(real), alpha=noise) if noise else real)[:, 0]
        worst = logits.new_full(members.shape, -torch.inf).masked_scatter(members >= 0, logits).amax(1)
        return F.binary_cross_entropy_with_logits(
            worst, batch["label"].float(), pos_weight=worst.new_tensor(positive_weight), reduction="sum"
        )

    def phases(self, data: Data) -> list[Phase]:
        phases = []
        for position, (modality, scorer) in enumerate(zip(self.modalities, self.scorers, strict=False)):
            members = self.training_bags[position][1]
            if members.shape[1] == 1:
                continue  # nobody has two scans to choose between
            epochs, optimiser, copies, noise = RECIPES.get(modality, RECIPES["wsi"])
            rows = np.flatnonzero(members[:, 0].cpu().numpy() >= 0)
            deaths = int(data.train.labels[rows].sum()) * (1 + copies)
            survivors = int((data.train.labels[rows] == 0).sum())
            loss = partial(
                self.loss, position=position, noise=noise, positive_weight=(survivors + deaths) / (2 * max(1, deaths))
            )
            group = Group([scorer], 1e-3, factor=lambda spent: 0.01 ** (spent // self.scaled(30)))
            stages = [(share, WARM_UP_EPOCHS) for share in WARM_UP_SHARES if modality == "mri" and deaths]
            for share, count in [*stages, (1, epochs - WARM_UP_EPOCHS * len(stages))]:
                draw = partial(_draw_bags, rows=rows, copies=copies, survivors=deaths + round(share * survivors))
                phases.append(
                    Phase(modality, self.scaled(count), [group], loss, BAGS_PER_STEP, draw, optimiser, validated=False)
                )
        return phases

    def finish(self, data: Data) -> None:
        """A scorer that had nothing to learn from takes a patient's first scan, not one by its random weights."""
        for (_, members), scorer in zip(self.training_bags, self.scorers, strict=False):
            if members.shape[1] == 1:
                for parameter in scorer.parameters():
                    nn.init.zeros_(parameter)

    def unlike_training(self, scans: Scans) -> pd.DataFrame:
        """The scans whose vectors are on another scale than the training patients'."""
        found, recorded = [scans.table[:0]], self.context.get("usual_remoteness", {})
        for (modality, shape), standardiser in zip(self.modalities.items(), self.standardisers, strict=True):
            own = scans.table[(scans.table.modality == modality) & (scans.table.length == shape["width"])]
            if len(own) and (recorded or not self.settings.raw):
                usual = recorded[modality] * FAR_BEYOND if recorded else FAR_VECTOR
                found.append(own[remoteness(standardiser(np.stack(own.vector)).numpy()) > usual])
        return pd.concat(found)

    @torch.no_grad()
    def prepare(self, rows: pd.DataFrame, scans: Scans) -> tuple[Batch, pd.DataFrame]:
        """The patients as a batch, and the scans that were selected."""
        self.eval()
        batch = {name: torch.from_numpy(values) for name, values in self.outcome_task.targets(rows).items()}
        chosen = [scans.table[:0]]
        for position, modality in enumerate(self.modalities):
            own = scans.of(modality, rows.sample_id)
            vectors, members = self.bags(position, own, len(rows))
            present = members[:, 0] >= 0
            sums = vectors.new_zeros(len(rows), vectors.shape[1]).index_add(
                0, torch.tensor(own.row.to_numpy(int), device=vectors.device), vectors[: len(own)]
            )
            selected = mean = sums / (members >= 0).sum(1, keepdim=True).clamp(min=1)
            if self.settings.selection != "mean" and len(own):
                scores = (
                    self.scorers[position](vectors)[:, 0]
                    if self.scorers
                    else vectors.new_tensor(own.chosen.to_numpy(float))
                )
                best = members.gather(1, scores[members].masked_fill(members < 0, -torch.inf).argmax(1, keepdim=True))[
                    :, 0
                ]
                selected = vectors[best] * present[:, None]
                chosen.append(own.iloc[best[present].cpu().numpy()])
            batch |= {modality: selected, f"{modality}.mean": mean, f"{modality}.present": present}
        columns, coding = predictors_of(rows), self.context["coding"]
        batch["columns.raw"] = torch.from_numpy(as_numbers(columns, coding))
        if coding:
            batch |= {
                CLINICAL: torch.from_numpy(encode(columns, coding)),
                f"{CLINICAL}.present": torch.ones(len(rows), dtype=torch.bool),
            }
        return {name: value.cpu() for name, value in batch.items()}, pd.concat(chosen)[
            ["sample_id", "modality", "scan_id"]
        ]


def _draw_bags(
    labels: np.ndarray, rng: np.random.Generator, rows: np.ndarray, copies: int, survivors: int
) -> np.ndarray:
    rows = np.concatenate([rows[labels[rows] == 1], rows[labels[rows] == 0][:survivors]])
    return rows[oversampled(copies)(labels[rows], rng)]
