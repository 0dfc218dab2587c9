"""Scoring patients with a trained multimodal model, and judging the stages before it."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from oncobench.errors import InputError
from oncobench.kidney.patients import Scans
from oncobench.kidney.pipeline import RECONSTRUCTION, SELECTION, Preparation, device_for, rows_where, training_means
from oncobench.storage.model_folder import read_description
from oncobench.storage.tables import predictors_of, read_csv, write_csv
from oncobench.training.loop import probabilities
from oncobench.training.predictions import Scorer, averaged, write_predictions
from oncobench.training.runs import load_model
from oncobench.training.samples import TensorSamples


def score_patients(
    folder: Path, file: str, device: str, scans: Scans, fold: int, rows: pd.DataFrame
) -> tuple[np.ndarray, float]:
    preparation, where = (
        Preparation({name: folder / name for name in (SELECTION, RECONSTRUCTION)}, fold),
        device_for(device),
    )
    _require_same_inputs(folder, preparation, rows, scans)
    model = load_model(folder, fold, file).to(where)
    batch = preparation.fill(preparation.select(rows, scans), model.settings["fill"], model.context["means"])
    scores = probabilities(model, TensorSamples(batch, where))
    return np.where(model.applies_to(batch).numpy(), scores, np.nan), float(model.threshold)


def _require_same_inputs(folder: Path, preparation: Preparation, rows: pd.DataFrame, scans: Scans) -> None:
    columns, kinds = predictors_of(rows), read_description(folder / SELECTION)["kinds"]
    for name, rule in preparation.selection.context["coding"].items():
        if name not in columns or (
            columns[name].notna().any() and pd.api.types.is_numeric_dtype(columns[name]) != rule["numeric"]
        ):
            raise InputError(
                f"{folder}: this model reads the predictor '{name}' as "
                f"{'numbers' if rule['numeric'] else 'text'}, and these patients have no such column."
            )
    for modality, shape in preparation.selection.modalities.items():
        for scan in scans.table[scans.table.modality == modality].to_dict("records"):
            if scan["kind"] != kinds[modality] or len(scan["vector"]) != shape["width"]:
                raise InputError(
                    f"{scan['path']}: the model's '{modality}' is a {kinds[modality]} that gives "
                    f"{shape['width']} values, and this is not."
                )


def predict(
    receipt: Path,
    blinded: Path,
    manifest: Path,
    scans: list[Path],
    file: str,
    borrowed: bool,
    device: str,
    predictions: Path,
    validation: Path,
    by_epoch: Path,
) -> None:
    folder, folds = receipt.parent, read_csv(blinded)
    vectors = Scans.load(scans, read_description(folder / SELECTION)["settings"]["normal_tissue"])
    score: Scorer = partial(score_patients, folder, file, device, vectors)
    write_predictions(
        averaged(score, range(read_description(folder)["folds"])) if borrowed else score,
        folds,
        manifest,
        predictions,
        validation,
    )
    epochs = [pd.DataFrame(columns=["sample_id"])]
    for fold, rows in folds.query("split == 'test'").groupby("fold"):
        if not borrowed and (watched := folder / f"fold{fold}-test-by-epoch.npy").exists():
            epochs.append(
                pd.DataFrame(np.load(watched).T, rows.sample_id)
                .rename(columns=lambda epoch: f"epoch{epoch + 1}")
                .reset_index()
            )
    write_csv(pd.concat(epochs), by_epoch)


def judge_reconstruction(blinded: Path, scans: list[Path], stages: list[Path], errors: Path) -> None:
    """Hide each real vector of the test patients in turn, and measure each filling's squared error."""
    folders = dict(zip((SELECTION, RECONSTRUCTION), (stage.parent for stage in stages), strict=True))
    vectors, found = Scans.load(scans, read_description(folders[SELECTION])["settings"]["normal_tissue"]), []
    for fold, rows in read_csv(blinded).groupby("fold"):
        preparation = Preparation(folders, fold)
        means = training_means(preparation.select(rows[rows.split == "train"], vectors))
        tested = preparation.select(rows[rows.split == "test"], vectors)
        for modality in means:
            real = rows_where(tested, tested[f"{modality}.present"])
            hidden = real | {f"{modality}.present": torch.zeros_like(real[f"{modality}.present"])}
            squared = {
                how: (preparation.fill(hidden, how, means)[modality] - real[modality]).square().mean(1).numpy()
                for how in (RECONSTRUCTION, "mean", "zero")
            }
            found.append(pd.DataFrame(squared).assign(modality=modality))
    table = pd.concat(found) if found else pd.DataFrame(columns=["modality", RECONSTRUCTION, "mean", "zero"])
    write_csv(table.groupby("modality").mean().join(table.modality.value_counts().rename("n")).reset_index(), errors)
