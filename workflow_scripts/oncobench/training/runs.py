"""Training every fold into a model folder."""

import logging
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from oncobench.config.keys import ModelSpec
from oncobench.errors import CollapseError, InputError, ModelError
from oncobench.features.device import describe
from oncobench.storage.files import Json, fingerprint, read_json, set_aside, write_json
from oncobench.storage.model_folder import Description, read_description
from oncobench.storage.provenance import code_version, package_versions
from oncobench.storage.tables import read_csv, read_csvs, write_csv
from oncobench.tasks.base import task_for
from oncobench.training.jobs import Learn, Train, model_folder
from oncobench.training.loop import Trainer, seed_everything
from oncobench.training.model import Model
from oncobench.training.networks import load_weights, make_importable, save_weights
from oncobench.training.samples import Data
from oncobench.workflow.keys import Trace
from oncobench.workflow.user_code import code_files

IMPORT_NAMES = {"scikit-learn": "sklearn"}
KEY_FILE = ".key.json"


@dataclass
class Lesson:
    """What is to be learnt. The outcomes of test rows are blank."""

    rows: pd.DataFrame
    spec: ModelSpec
    task: str
    device: str


@dataclass
class Training:
    """A study's answer to a `Lesson`."""

    build: Callable[[int], tuple[Model, Data]]  # a fold's untrained model, and its data
    learnt_from: dict[str, str]  # a hash of each thing that shapes the weights; test samples are not among them
    details: Json = field(default_factory=dict)  # more for the description
    attachments: dict[str, Path] = field(default_factory=dict)  # copied in, to make the folder whole


def prepare_training(job: Learn, trace: Trace) -> tuple[Training, int]:
    """The training, and its number of folds."""
    rows = read_csv(job.blinded)
    code = {}
    if job.spec.file:
        versioned = {IMPORT_NAMES.get(name, name) for name in job.stage.libraries}
        code["code"] = fingerprint([trace.read(file) for file in code_files(make_importable(job.spec.file), versioned)])
    training = job.model_inputs.training(Lesson(rows, job.spec, task_for(job.task, rows), job.at.device), trace)
    training.learnt_from |= code
    return training, int(rows.fold.max()) + 1


@contextmanager
def naming_the_model(title: str) -> Iterator[None]:
    """Say which model an error is about."""
    try:
        yield
    except CollapseError as error:
        raise CollapseError(f"{title} collapsed: {error}") from None
    except ModelError as error:
        raise InputError(f"{title}: {error}") from None


def train(job: Train, trace: Trace) -> None:
    """Keep, resume or train. A model or checkpoint with another key moves to `superseded/`."""
    training, folds = prepare_training(job, trace)
    folder, key = model_folder(job.trained), trace.key(training.learnt_from)
    if not trace.forced and is_finished(folder, key):
        logging.info("The model in %s has the same key, and is kept.", folder)
    else:
        work = _work_folder(folder.with_name("unfinished"), key)
        for fold in range(folds):
            if not (work / f"fold{fold}.json").exists():
                title = job.at.name + f" fold {fold}" * (folds > 1) + f" ({job.spec.file})" * bool(job.spec.file)
                with naming_the_model(title):
                    _train_fold(job, training, fold, work, title)
        _describe(job, training, key, folds, work)
        if folder.exists():
            logging.info("The superseded model was moved to %s", set_aside(folder))
        work.replace(folder)
        (folder / KEY_FILE).unlink()
    write_csv(read_csvs(folder / f"fold{fold}-history.csv" for fold in range(folds)), job.history)
    write_json({"key": key, "content": trace.wrote(folder)}, job.trained)


def is_finished(folder: Path, key: str) -> bool:
    """Whether the folder holds the whole model of that key."""
    with suppress(InputError):
        description = read_description(folder)
        return description.fingerprint == key and description.is_whole(folder)
    return False


def _work_folder(work: Path, key: str) -> Path:
    marker = work / KEY_FILE
    if work.exists() and not (marker.exists() and read_json(marker) == key):
        logging.info("A checkpoint from other settings, code or data was moved to %s", set_aside(work))
    write_json(key, marker)
    return work


def _train_fold(job: Train, training: Training, fold: int, work: Path, title: str) -> None:
    seed_everything(job.seed, fold)
    model, data = training.build(fold)
    checkpoint, weights = work / f".fold{fold}.checkpoint", work / f"fold{fold}.safetensors"
    progress = Trainer(model.to(data.train.device), data, (job.seed, fold), title, checkpoint).fit()
    if job.study:
        model.settle(data.train)
    save_weights(model, weights)
    if job.spec.file:
        seed_everything(job.seed, fold, 1)  # so that the twin does not start as the model did
        _require_whole(model, training.build(fold)[0], data, weights)
    columns = ["epoch", "phase", "loss", f"validation_{model.outcome_task.lead}", "validation_loss", "seconds"]
    history = pd.DataFrame(progress.history, columns=[*columns, "selected"])
    write_csv(history.assign(fold=fold), work / f"fold{fold}-history.csv")
    if progress.test_by_epoch:
        np.save(work / f"fold{fold}-test-by-epoch.npy", torch.stack(progress.test_by_epoch).numpy())
    facts = {"threshold": float(model.threshold), "device": describe(data.train.device), "context": model.context}
    write_json(facts, work / f"fold{fold}.json")
    checkpoint.unlink(missing_ok=True)


@torch.no_grad()
def _require_whole(model: Model, twin: Model, data: Data, weights: Path) -> None:
    """Later stages know a model only by its folder, so the stored one must answer as the trained one does."""
    load_weights(twin.to(data.train.device), weights)
    twin.context |= model.context
    batch = next(data.train.in_order())
    ours, stored = (network.eval().score_batch(batch) for network in (model, twin))
    if not all(torch.allclose(ours[name], stored[name], atol=1e-3, equal_nan=True) for name in ours):
        raise ModelError(
            "the stored model would not give the trained model's scores. Keep all that it learns or draws at random "
            "in parameters or buffers (layers in an nn.ModuleList, not a list), and use dropout in training only."
        )


def _describe(job: Train, training: Training, key: str, folds: int, work: Path) -> None:
    for name, source in training.attachments.items():
        if source.is_dir():
            shutil.copytree(source, work / name, dirs_exist_ok=True)
        else:
            shutil.copyfile(source, work / name)
    Description(
        fingerprint=key,
        module=job.spec.module,
        file=Path(job.spec.file).name,
        settings=job.spec.settings,
        seed=job.seed,
        folds=folds,
        inputs=training.learnt_from,
        code={"version": code_version()},
        packages=package_versions(),
        study=job.study,
        task=task_for(job.task, read_csv(job.blinded)),
        details=training.details,
    ).write(work)
