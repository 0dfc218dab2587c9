"""`oncobench predict`."""

from pathlib import Path
from tempfile import TemporaryDirectory

from oncobench.cohorts.study import NewInputs, study_named
from oncobench.errors import InputError
from oncobench.storage.files import set_aside
from oncobench.storage.tables import write_csv
from oncobench.training.predictions import StoredModel, score_rows

REMARKS = ["doubt", "reason"]


def predict(
    model: Path,
    inputs: list[Path],
    output: Path,
    scans: str | None,
    fold: int | None,
    model_file: str,
    device: str,
    pixel_aspect: float | None = None,
) -> None:
    """Score new samples as the workflow scores a test set."""
    stored = StoredModel(model, model_file, device)
    if not stored.description.study:
        raise InputError(f"{model}: this is one stage of a model, and cannot predict on its own.")
    for path in inputs:
        if not path.exists():
            raise InputError(f"{path}: this file or folder does not exist.")
    if output.is_dir() or output.resolve() in [path.resolve() for path in [*inputs, Path(scans or ".")]]:
        raise InputError(f"{output}: this is a folder or one of the inputs. Name another file with --output.")
    folds = range(stored.description.folds) if fold is None else [fold]
    with TemporaryDirectory() as scratch:
        given = NewInputs(inputs, scans, pixel_aspect, output.with_name(f"{output.stem}-explanations"), Path(scratch))
        new = study_named(stored.description.study).new_samples(model, given, device)
        scores = score_rows(stored, new.scorer(stored), new.rows, folds)
        scores = scores.join(new.explanations(scores))
    table = new.listed.drop(columns=REMARKS).join([scores, new.listed[REMARKS]])
    table.loc[new.rows.index.difference(scores.index), "reason"] = "lacks the model's modality"
    if output.exists():
        print(f"The earlier {output} is now {set_aside(output)}.")
    write_csv(table, output)
    unscored = len(table) - len(scores)
    doubted = int((table.doubt[scores.index] != "").sum())
    print(
        f"{output}: {len(scores)} scored"
        + f", {doubted} of them with a doubt (see the column `doubt`)" * bool(doubted)
        + f", {unscored} not (see the column `reason`)" * bool(unscored)
        + "."
    )
