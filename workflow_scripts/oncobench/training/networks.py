"""From a model's name or file to its network, and from a model folder to a trained one."""

import importlib.util
import sys
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from oncobench.config.keys import ModelSpec
from oncobench.config.registry import MODELS, STUDIES
from oncobench.config.settings import ModelSettings
from oncobench.errors import InputError
from oncobench.storage.files import atomic, read_json
from oncobench.storage.model_folder import read_description
from oncobench.training.model import Model

Network = TypeVar("Network", bound=Model)


def network_class(spec: ModelSpec, base: type[Network]) -> tuple[type[Network], Any]:
    """The class `Network` of a model, which must derive from its study's `base`, and its typed settings."""
    module = _run_file(spec.file) if spec.file else _built_in(spec.module)
    found = getattr(module, "Network", None)
    if not (isinstance(found, type) and issubclass(found, base)):
        raise InputError(
            f"{spec.file or spec.module}: a model file must define the class Network, "
            f"as a subclass of {base.__module__}.{base.__name__}."
        )
    return found, (ModelSettings if spec.file else getattr(module, "Settings", ModelSettings))(spec.settings)


def _built_in(module: str) -> ModuleType:
    """A model folder may come from anyone, so it can name only a study's own code."""
    studies = tuple(code.partition(":")[0].rpartition(".")[0] + "." for code in STUDIES.values())
    registered = {model.module for models in MODELS.values() for model in models.values()}
    if module not in registered and not (module.startswith(studies) and importlib.util.find_spec(module)):
        raise InputError(f"'{module}' is not one of oncobench's models.")
    return importlib.import_module(module)


def make_importable(file: str) -> Path:
    """Let a user's model import what lies beside it."""
    path = Path(file).absolute()
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    return path


def _run_file(file: str) -> ModuleType:
    path = make_importable(file)
    spec = importlib.util.spec_from_file_location(f"user_model_{path.stem}", path)
    if not (path.is_file() and spec and spec.loader):
        raise InputError(f"{file}: this Python file does not exist.")
    loaded = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(loaded)
    return loaded


def save_weights(module: torch.nn.Module, path: Path) -> None:
    """As safetensors. Tied weights are stored under each of their names."""
    state = module.state_dict().items()
    with atomic(path) as scratch:
        save_file({name: value.cpu().clone(memory_format=torch.contiguous_format) for name, value in state}, scratch)


def load_weights(module: torch.nn.Module, path: Path) -> None:
    """Every tensor must be in the file, and no other."""
    try:
        module.load_state_dict(load_file(path))
    except (OSError, SafetensorError, RuntimeError) as error:
        raise InputError(f"{path}: these weights cannot be loaded ({error}).") from None


def load_model(folder: Path, fold: int, base: type[Network], file: str = "") -> Network:
    """One fold's trained network. A user's own model needs its `file`: a folder never brings code with it."""
    description = read_description(folder)
    if description.file and not file:
        raise InputError(f"{folder}: this model is defined in {description.file}. Name that file with --model-file.")
    if file and not description.file:
        raise InputError(f"{folder}: this is a built-in model, so --model-file would have no effect.")
    if not (folder / f"fold{fold}.json").exists():
        raise InputError(
            f"{folder}: there is no fold {fold}; the model was trained with {description.folds}, counted from 0."
        )
    facts = read_json(folder / f"fold{fold}.json")
    spec = ModelSpec(description.module, file, description.settings | facts.get("tuned", {}))
    network, settings = network_class(spec, base)
    model = network(settings, facts["context"])
    load_weights(model, folder / f"fold{fold}.safetensors")
    return model.eval().requires_grad_(False)
