"""`oncobench predict`."""

from pathlib import Path

from oncobench.errors import InputError
from oncobench.storage.files import set_aside
from oncobench.storage.model_folder import read_description
from oncobench.storage.tables import write_csv


def predict(
    model: Path, inputs: list[Path], output: Path, scans: str | None, fold: int | None, model_file: str, device: str
) -> None:
    description = read_description(model)
    if "study" not in description:
        raise InputError(f"{model}: this is one stage of a model, and cannot predict on its own.")
    for path in inputs:
        if not path.exists():
            raise InputError(f"{path}: this file or folder does not exist.")
    if output.is_dir() or output.resolve() in [path.resolve() for path in [*inputs, Path(scans or ".")]]:
        raise InputError(f"{output}: this is a folder or one of the inputs. Name another file with --output.")
    folds = list(range(description["folds"])) if fold is None else [fold]
    pictures = output.with_name(f"{output.stem}-explanations")
    if description["study"] == "mammography":
        from oncobench.mammography.new_images import score_mammograms

        table = score_mammograms(model, inputs, folds, model_file, device, pictures)
    else:
        from oncobench.kidney.new_patients import score_table

        table = score_table(model, inputs, scans, folds, model_file, device)
    if output.exists():
        print(f"The earlier {output} is now {set_aside(output)}.")
    write_csv(table, output)
    scored = int(table.probability.notna().sum())
    print(
        f"{output}: {scored} scored"
        + (f", {len(table) - scored} not (see the column `reason`)." if scored < len(table) else ".")
    )
