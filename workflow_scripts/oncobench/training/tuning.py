"""Choosing among a model's trained candidates, on each fold's validation patients."""

import shutil

import numpy as np
import pandas as pd

from oncobench.errors import InputError
from oncobench.storage.files import fingerprint, read_json, set_aside, write_json
from oncobench.storage.model_folder import DESCRIPTION, read_description
from oncobench.storage.tables import read_csv, read_csvs, write_csv
from oncobench.training.jobs import ChooseCandidate, model_folder
from oncobench.training.predictions import StoredModel, score_rows
from oncobench.training.runs import is_finished
from oncobench.workflow.keys import Trace


def choose_candidate(job: ChooseCandidate, trace: Trace) -> None:
    """The model folder gets each fold from that fold's best candidate. The loss breaks ties, and then the order."""
    table = _validate(job)
    best = table.sort_values(["score", "loss"], ascending=[False, True], kind="stable").drop_duplicates("fold")
    chosen = best.sort_values("fold").candidate.tolist()
    folder, key = model_folder(job.trained), fingerprint(list(map(read_json, job.candidates)), chosen)
    if not is_finished(folder, key):
        _assemble(job, chosen, key)
    write_csv(table.assign(chosen=table.index.isin(best.index).astype(int)), job.tuning)
    write_csv(read_csvs(folder / f"fold{fold}-history.csv" for fold in range(len(chosen))), job.history)
    write_json({"key": key, "content": trace.wrote(folder)}, job.trained)


def _validate(job: ChooseCandidate) -> pd.DataFrame:
    rows, found = read_csv(job.blinded), []
    validation = rows[rows.split == "validation"]
    for number, (trained, settings) in enumerate(zip(job.candidates, job.tuned, strict=True)):
        model = StoredModel(model_folder(trained), job.file, job.at.device)
        scorer = job.model_inputs.scorer(model, len(validation))
        for fold in range(model.description.folds):
            scores, result = score_rows(model, scorer, validation[validation.fold == fold], [fold]), (np.nan, np.nan)
            if len(scores):
                columns = {name: scores[name].to_numpy() for name in model.task.scores}
                result = model.task.validate(model.task.targets(rows.loc[scores.index]), columns)
            if np.isnan(result[0]):
                raise InputError(
                    f"{job.at.name}: fold {fold} has too few validation patients of each outcome to tune on. "
                    "Raise `validation_share`."
                )
            described = {f"param_{name}": value for name, value in settings.items()}
            found.append({"fold": fold, "candidate": number, **described, "score": result[0], "loss": result[1]})
    return pd.DataFrame(found).sort_values(["fold", "candidate"], ignore_index=True)


def _assemble(job: ChooseCandidate, chosen: list[int], key: str) -> None:
    folder, first = model_folder(job.trained), model_folder(job.candidates[chosen[0]])
    work = folder.with_name(".choosing")
    shutil.rmtree(work, ignore_errors=True)
    shutil.copytree(first, work)
    for fold, number in enumerate(chosen):
        for file in model_folder(job.candidates[number]).glob(f"fold{fold}[.-]*"):
            shutil.copyfile(file, work / file.name)
        write_json(read_json(work / f"fold{fold}.json") | {"tuned": job.tuned[number]}, work / f"fold{fold}.json")
    (work / DESCRIPTION).unlink()
    description = read_description(first)
    description.fingerprint, description.details["tuned"] = key, [job.tuned[number] for number in chosen]
    description.write(work)
    if folder.exists():
        set_aside(folder)
    work.replace(folder)
