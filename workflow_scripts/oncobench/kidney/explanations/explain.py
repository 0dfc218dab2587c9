"""Explaining a model's scores, for a cohort's test patients and for new ones alike."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from oncobench.cohorts.sheets import sample_numbers
from oncobench.kidney.explanations.coefficients import ratios
from oncobench.kidney.explanations.contributions import BASELINE, contributions, without_each_modality
from oncobench.kidney.explanations.maps import draw_map
from oncobench.kidney.jobs import SELECTION, ExplainPatients
from oncobench.kidney.models import attention_mil
from oncobench.kidney.trained import Applied, Trained
from oncobench.storage.files import atomic, write_json
from oncobench.storage.model_folder import read_description
from oncobench.storage.tables import read_csv, write_csv
from oncobench.training.jobs import model_folder
from oncobench.training.predictions import StoredModel
from oncobench.workflow.keys import Trace

ATTENTION = ["patient_id", "scan", "tile", "x", "y", "attention"]
PROBES = ["sample_id", "deletion", "random_deletion", "faithfulness"]
REMOVED_SHARE = 0.05
MAPS_PER_END = 3  # of the patients with the highest risk, and of those with the lowest


@dataclass
class Explanation:
    """The tables that users get."""

    contributions: pd.DataFrame
    attention: pd.DataFrame

    @classmethod
    def of(cls, applied: Applied, rows: pd.DataFrame) -> "Explanation":
        """`rows` are the patients whom `applied` holds."""
        applies = applied.model.applies_to(applied.filled(applied.selected)).numpy()
        parts = contributions(applied).set_axis(rows.patient_id)[applies].rename_axis(columns="term")
        tables = [pd.DataFrame(columns=ATTENTION)]
        if isinstance(applied.model, attention_mil.Network):
            tables = [
                applied.model.bags.places(row).assign(patient_id=patient, attention=_attend(applied.model, row))
                for row, patient in enumerate(rows.patient_id)
                if applies[row]
            ] or tables
        return cls(parts.stack().rename("contribution").reset_index(), pd.concat(tables)[ATTENTION])

    @classmethod
    def joined(cls, parts: Sequence["Explanation"]) -> "Explanation":
        """A patient whom several folds explain gets their mean. A term that some folds lack counts as zero there."""
        wide = [part.contributions.pivot(index="patient_id", columns="term", values="contribution") for part in parts]
        order = pd.concat([part.contributions.term for part in parts]).unique()
        means = pd.concat(wide).fillna(0).groupby(level=0, sort=False).mean()[order]
        attention = (
            pd.concat([part.attention for part in parts]).groupby(ATTENTION[:3], sort=False, as_index=False).mean()
        )
        return cls(
            means.loc[:, means.any() | (order == BASELINE)].stack().rename("contribution").reset_index(), attention
        )

    def draw(self, patient: str, trained: Trained, picture: Path) -> None:
        """The map of the scan that holds the patient's top tile."""
        own = self.attention[self.attention.patient_id == patient]
        best = own.scan.iloc[own.attention.argmax()]
        (scan,) = trained.scans.table[trained.scans.table.scan_id == best].itertuples()
        microns = read_description(trained.folders[SELECTION]).settings["extraction"]["tile_microns"]
        with atomic(picture) as scratch:
            draw_map(scan, own[own.scan == best], microns).save(scratch, quality=85)


@torch.no_grad()
def _attend(model: attention_mil.Network, row: int) -> np.ndarray:
    return np.asarray(model.networks[0](model.tiles(row))[1].cpu())


@torch.no_grad()
def _probe(model: attention_mil.Network, row: int, rng: np.random.Generator) -> list[float]:
    """The drop in the predicted outcome's probability without the top tiles, and without as many random ones."""

    def probability(tiles: torch.Tensor) -> float:
        return float(model.outcome_task.scores_of(network(tiles)[0], model.context.get("settled", {}))["probability"])

    network, tiles = model.networks[0], model.tiles(row)
    if len(tiles) < 2:
        return [np.nan] * 3
    whole, removed = probability(tiles), math.ceil(REMOVED_SHARE * len(tiles))
    orders = network(tiles)[1].argsort(descending=True), torch.from_numpy(rng.permutation(len(tiles)))
    side = 1 if whole >= model.threshold else -1
    deletion, control = (side * (whole - probability(tiles[order[removed:]])) for order in orders)
    return [deletion, control, deletion - control]


def explain_patients(job: ExplainPatients, trace: Trace) -> None:
    """Each fold explains its own test patients."""
    trained = Trained(StoredModel(model_folder(job.trained), job.file, job.at.device), job.vectors)
    tested, rng = read_csv(job.blinded).query("split == 'test'"), np.random.default_rng(0)
    parts, without, probes = [], [], []
    for fold, rows in tested.groupby("fold"):
        applied = trained.apply(fold, rows)
        parts.append(Explanation.of(applied, rows))
        for modality, scores in without_each_modality(applied).items():
            without.append(rows[["sample_id"]].assign(without=modality, **scores))
        if isinstance(model := applied.model, attention_mil.Network):
            probes += [(rows.sample_id.iloc[row], *_probe(model, row, rng)) for row in model.bags.scans]
    nothing = Explanation(pd.DataFrame(columns=["patient_id", "term", "contribution"]), pd.DataFrame(columns=ATTENTION))
    found = Explanation.joined(parts) if parts else nothing
    write_csv(found.contributions, job.contributions)
    write_csv(found.attention, job.attention)
    write_csv(ratios(trained.stored), job.coefficients)
    write_csv(pd.concat(without) if without else pd.DataFrame(columns=["sample_id", "without"]), job.without)
    write_csv(pd.DataFrame(probes, columns=PROBES if probes else PROBES[:1]), job.probes)
    write_json(_draw_extremes(found, trained, job, trace), job.maps)


def _draw_extremes(found: Explanation, trained: Trained, job: ExplainPatients, trace: Trace) -> dict[str, str]:
    """Each picture's file, with the hash of its content. It is named after the patient's row in the manifest."""
    scores = found.contributions[found.contributions.patient_id.isin(found.attention.patient_id)]
    falling = scores.groupby("patient_id").contribution.sum().sort_values(ascending=False).index
    numbers, pictures = sample_numbers(read_csv(job.manifest)), {}
    for patient in dict.fromkeys([*falling[:MAPS_PER_END], *falling[-MAPS_PER_END:]]):
        found.draw(patient, trained, picture := job.maps.with_suffix("") / f"{numbers[patient]}.jpg")
        pictures[picture.name] = trace.wrote(picture)
    return pictures
