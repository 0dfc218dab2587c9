"""Training every fold into a model folder, and opening one again."""

import importlib.util
import logging
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from oncobench.errors import CollapseError, InputError
from oncobench.features.device import describe
from oncobench.storage.files import atomic, fingerprint, read_json, set_aside, write_json
from oncobench.storage.model_folder import DESCRIPTION, FORMAT, read_description
from oncobench.storage.provenance import code_version, package_versions
from oncobench.storage.tables import read_csvs, write_csv
from oncobench.training.loop import Trainer, seed_everything
from oncobench.training.model import Model
from oncobench.training.samples import Data


@dataclass
class Run:
    """One model and seed over all folds."""

    spec: dict[str, Any]  # module or file, and settings
    seed: int
    folds: int
    code: str
    inputs: dict[str, str]  # a hash of each thing that it learns from
    build: Callable[[int], tuple[Model, Data]]
    details: dict[str, Any] = field(default_factory=dict)  # more for the description
    attachments: dict[str, Path] = field(default_factory=dict)  # copied in, to make the folder whole

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.spec["module"], self.spec["settings"], self.seed, self.code, self.inputs, self.details)


def network_class(module: str, file: str = "") -> Any:
    if not file:
        if not module.startswith(("oncobench.mammography.", "oncobench.kidney.")):
            raise InputError(f"'{module}' is not one of oncobench's models.")
        return importlib.import_module(module).Network
    path = Path(file).absolute()
    sys.path.append(str(path.parent))
    spec = importlib.util.spec_from_file_location(f"user_model_{path.stem}", path)
    if not (path.is_file() and spec and spec.loader):
        raise InputError(f"{file}: this Python file does not exist.")
    loaded = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(loaded)
    if not hasattr(loaded, "Network"):
        raise InputError(f"{file}: a model file must define the class Network.")
    return loaded.Network


def train_run(run: Run, receipt: Path) -> None:
    """Reuse, resume or train. The receipt is Snakemake's to delete; the rest of its folder is not."""
    folder = receipt.parent
    if (folder / DESCRIPTION).exists() and _is_whole(folder, run):
        logging.info("The finished model in %s has the same fingerprint and is reused.", folder)
    else:
        work = _work_folder(folder.with_name("unfinished"), run.fingerprint)
        for fold in range(run.folds):
            if not (work / f"fold{fold}.json").exists():
                _train_fold(run, fold, work)
        _describe(run, work)
        if folder.exists() and any(folder.iterdir()):
            logging.info("The superseded model was moved to %s", set_aside(folder))
        work.replace(folder)
    write_csv(
        read_csvs(folder / f"fold{fold}-history.csv" for fold in range(run.folds)), folder.with_name("history.csv")
    )
    write_json({"fingerprint": run.fingerprint}, receipt)


def _is_whole(folder: Path, run: Run) -> bool:
    weights = all((folder / f"fold{fold}.safetensors").exists() for fold in range(run.folds))
    return weights and read_description(folder)["fingerprint"] == run.fingerprint


def _work_folder(work: Path, key: str) -> Path:
    marker = work / "fingerprint.json"
    if work.exists() and not (marker.exists() and read_json(marker) == key):
        logging.info("A checkpoint from other settings, code or data was moved to %s", set_aside(work))
    write_json(key, marker)
    return work


def _train_fold(run: Run, fold: int, work: Path) -> None:
    seed_everything(run.seed, fold)
    model, data = run.build(fold)
    title = "/".join(work.parts[-4:-1]) + (f" fold {fold}" if run.folds > 1 else "")
    checkpoint = work / f"fold{fold}.checkpoint"
    try:
        progress = Trainer(model.to(data.train.device), data, (run.seed, fold), title, checkpoint).fit()
    except CollapseError as error:
        raise CollapseError(f"{title} collapsed: {error}") from None
    save_weights(model, work / f"fold{fold}.safetensors")
    columns = ["epoch", "phase", "loss", "validation_auc", "validation_loss", "seconds", "selected"]
    write_csv(pd.DataFrame(progress.history, columns=columns).assign(fold=fold), work / f"fold{fold}-history.csv")
    if progress.watched:
        np.save(work / f"fold{fold}-test-by-epoch.npy", torch.stack(progress.watched).numpy())
    facts = {"threshold": float(model.threshold), "device": describe(data.train.device), "context": model.context}
    write_json(facts, work / f"fold{fold}.json")
    checkpoint.unlink(missing_ok=True)


def _describe(run: Run, work: Path) -> None:
    for name, source in run.attachments.items():
        if source.is_dir():
            shutil.copytree(source, work / name, dirs_exist_ok=True)
        else:
            shutil.copyfile(source, work / name)
    description = {
        "format": FORMAT,
        "fingerprint": run.fingerprint,
        **run.spec,
        "file": Path(run.spec["file"]).name,
        **run.details,
        "seed": run.seed,
        "folds": run.folds,
        "inputs": run.inputs,
        "code": {"version": code_version(), "digest": run.code},
        "packages": package_versions(),
    }
    write_json(description, work / DESCRIPTION)


def save_weights(module: torch.nn.Module, path: Path) -> None:
    with atomic(path) as scratch:
        save_file({name: value.cpu().contiguous() for name, value in module.state_dict().items()}, scratch)


def load_weights(module: torch.nn.Module, path: Path) -> None:
    try:
        module.load_state_dict(load_file(path))
    except (OSError, SafetensorError, RuntimeError) as error:
        raise InputError(f"{path}: these weights cannot be loaded ({error}).") from None


def load_model(folder: Path, fold: int, file: str = "") -> Any:
    """A user's own model needs its `file`: a folder never brings code with it."""
    description = read_description(folder)
    if description["file"] and not file:
        raise InputError(f"{folder}: this model is defined in {description['file']}. Name that file with --model-file.")
    if not (folder / f"fold{fold}.json").exists():
        raise InputError(
            f"{folder}: there is no fold {fold}; the model was trained with {description['folds']}, counted from 0."
        )
    model = network_class(description["module"], file)(
        description["settings"], read_json(folder / f"fold{fold}.json")["context"]
    )
    load_weights(model, folder / f"fold{fold}.safetensors")
    return model.eval().requires_grad_(False)
