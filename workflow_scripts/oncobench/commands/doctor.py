"""`oncobench doctor`: find out now what would otherwise stop a run hours in."""

import shutil
import sys
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import yaml

from oncobench.errors import InputError
from oncobench.settings.config import Config, load_config, merge
from oncobench.settings.plan import Plan

OK, NOTE, PROBLEM = "ok", "note", "PROBLEM"
Check = tuple[str, str]
LOW_DISK_GB = 5


def doctor(configfile: Path | None) -> None:
    given: dict[str, Any] = {}
    for file in [*Path().glob("config.yaml"), *filter(None, [configfile])]:
        try:
            given = merge(given, dict(yaml.safe_load(file.read_text(encoding="utf-8")) or {}))
        except (yaml.YAMLError, TypeError, ValueError) as error:
            raise InputError(f"{file}: this is not a YAML file of keys and values ({error}).") from None
    config = load_config(given)
    checks = [*_decoders(), _device(config), *_weights(config), _disk(config), *_data(config)]
    for state, text in checks:
        print(f"{state:8}{text}")
    sys.exit(any(state == PROBLEM for state, _ in checks))


def _decoders() -> Iterator[Check]:
    from pydicom import uid
    from pydicom.pixels import get_decoder

    syntaxes = {
        "JPEG": uid.JPEGExtended12Bit,
        "JPEG lossless": uid.JPEGLosslessSV1,
        "JPEG-LS": uid.JPEGLSLossless,
        "JPEG 2000": uid.JPEG2000Lossless,
        "RLE": uid.RLELossless,
    }
    for name, syntax in syntaxes.items():
        decoder = get_decoder(syntax)
        if decoder.is_available:
            yield OK, f"decoder for {name}: {', '.join(decoder.available_plugins)}"
        else:
            yield PROBLEM, f"decoder for {name}: install one of {'; '.join(decoder.missing_dependencies)}"
    for module, purpose in (("openslide", "slides"), ("SimpleITK", "CT and MR")):
        try:
            yield OK, f"decoder for {purpose}: {module} {import_module(module).__version__}"
        except (ImportError, OSError) as error:
            yield PROBLEM, f"decoder for {purpose}: {error}"


def _device(config: Config) -> Check:
    import torch

    if torch.cuda.is_available():
        return OK, "GPU: " + ", ".join(torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count()))
    text = f"GPU: none is visible to torch {torch.__version__}"
    return (
        (PROBLEM, f"{text}, but the config asks for cuda")
        if config["device"] == "cuda"
        else (NOTE, f"{text}, so local jobs use the CPU")
    )


def _weights(config: Config) -> Iterator[Check]:
    plan = Plan(config, Path())
    entries = [
        entry
        for cohort in config.run
        if cohort.study == "mammography"
        for entry in cohort.entries.values()
        if entry.trains
    ]
    names = {name for entry in entries if plan.weights_file(name := plan.backbone_of(entry))} | set(config["weights"])
    for name in sorted(names):
        (file,) = plan.weights_file(name)
        if Path(file).is_file():
            yield OK, f"weights {name}: {file}"
        elif name in config["weights"]:
            yield PROBLEM, f"weights {name}: {file} does not exist"
        else:
            yield NOTE, f"weights {name}: the run will fetch them from huggingface.co"
    if not names:
        yield OK, "weights: no mammography model needs any"


def _disk(config: Config) -> Check:
    results = Path(config["results"]).expanduser().absolute()
    free = shutil.disk_usage(next(folder for folder in (results, *results.parents) if folder.exists())).free / 1e9
    return OK if free > LOW_DISK_GB else PROBLEM, f"disk: {free:,.0f} GB free for {config['results']}"


def _data(config: Config) -> Iterator[Check]:
    for cohort in config.run:
        if "phantoms" in cohort.keys:
            yield OK, f"data of {cohort.name}: synthetic, written by the run"
        elif Path(cohort.path).exists():
            yield OK, f"data of {cohort.name}: {cohort.path}"
        else:
            yield PROBLEM, f"data of {cohort.name}: {cohort.path} does not exist"
