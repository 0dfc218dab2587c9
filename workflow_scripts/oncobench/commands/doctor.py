"""`oncobench doctor`: find out now what would otherwise stop a run hours in."""

import shutil
import sys
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

import yaml

from oncobench.config.keys import Config
from oncobench.config.loading import load_config, merge
from oncobench.config.torch_builds import suitable_build, visible_cards
from oncobench.config.validation import Written
from oncobench.errors import InputError
from oncobench.features.jobs import FetchWeights
from oncobench.plan import Plan

OK, NOTE, PROBLEM = "ok", "note", "PROBLEM"
Check = tuple[str, str]
LOW_DISK_GB = 5


def doctor(configfile: Path | None) -> None:
    """Print a line per check, and fail if any is a problem."""
    given: Written = {}
    for file in [*Path().glob("config.yaml"), *filter(None, [configfile])]:
        try:
            given = merge(given, dict(yaml.safe_load(file.read_text(encoding="utf-8")) or {}))
        except (yaml.YAMLError, TypeError, ValueError) as error:
            raise InputError(f"{file}: this is not a YAML file of keys and values ({error}).") from None
    config = load_config(given)
    plan = Plan(config)
    checks = [*_decoders(), *_device(config), *_weights(plan), _disk(config), *_data(plan)]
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


def _device(config: Config) -> Iterator[Check]:
    import torch

    from oncobench.features.device import gpu_problem

    own, suitable = f"CUDA {torch.version.cuda}" if torch.version.cuda else "the CPU", suitable_build(visible_cards())
    yield OK, f"torch: {torch.__version__}, built for {own}; `make install TORCH={suitable}` suits this machine"
    if problem := gpu_problem():
        yield NOTE if config.device == "cpu" else PROBLEM, f"GPU: {problem}"
    elif torch.cuda.is_available():
        yield OK, "GPU: " + ", ".join(map(torch.cuda.get_device_name, range(torch.cuda.device_count())))
    elif config.device == "cuda":
        yield PROBLEM, "GPU: none is visible, but the config asks for cuda"
    else:
        yield NOTE, "GPU: none is visible, so local jobs use the CPU"


def _weights(plan: Plan) -> Iterator[Check]:
    fetched = {job.name: job.weights for job in plan.jobs if isinstance(job, FetchWeights)}
    for name, file in sorted((fetched | plan.config.weights).items()):
        if Path(file).is_file():
            yield OK, f"weights {name}: {file}"
        elif name in fetched:
            yield NOTE, f"weights {name}: the run will fetch them from huggingface.co"
        else:
            yield PROBLEM, f"weights {name}: {file} does not exist"
    if not (fetched or plan.config.weights):
        yield OK, "weights: no model starts from any"


def _disk(config: Config) -> Check:
    results = Path(config.results).expanduser().absolute()
    free = shutil.disk_usage(next(folder for folder in (results, *results.parents) if folder.exists())).free / 1e9
    return OK if free > LOW_DISK_GB else PROBLEM, f"disk: {free:,.0f} GB free for {config.results}"


def _data(plan: Plan) -> Iterator[Check]:
    for name, own in plan.cohorts.items():
        if own.cohort.phantoms:
            yield OK, f"data of {name}: synthetic, written by the run"
        elif Path(own.path).exists():
            yield OK, f"data of {name}: {own.path}"
        else:
            yield PROBLEM, f"data of {name}: {own.path} does not exist"
