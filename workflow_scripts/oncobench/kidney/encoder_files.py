"""The weights of a store's encoders. `encoders.json` names them, and they lie beside it."""

import shutil
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from oncobench.errors import InputError
from oncobench.features.jobs import HUB, weights_path
from oncobench.kidney.jobs import PrepareEncoders
from oncobench.storage.files import Json, atomic, read_json, write_json
from oncobench.storage.tables import read_csv
from oncobench.workflow.keys import Trace


@dataclass
class EncoderFile:
    """Weights, and the hash of their content."""

    path: Path
    content: str


def read_encoders(encoders: Path) -> dict[str, EncoderFile]:
    """For each kind of raw scan that needs weights."""
    return {kind: EncoderFile(encoders.parent / file, content) for kind, (file, content) in read_json(encoders).items()}


def prepare_encoders(job: PrepareEncoders, trace: Trace) -> None:
    """Fetch or copy the weights that this cohort's raw scans need, and no others."""
    scans = read_csv(job.inspected).query("reason == ''")
    for modality, rows in scans.groupby("modality"):
        examples = rows.drop_duplicates(["kind", "length"]).path.tolist()
        if len(examples) > 1:
            raise InputError(
                f"{examples[0]} and {examples[1]} are both '{modality}', but differ in kind or length. "
                "Vectors from different encoders cannot be mixed: give each its own modality name."
            )
    found = {}
    for kind in sorted(job.names.keys() & set(scans.kind)):
        name = job.names[kind]
        given = weights_path(job.given.get(name))
        copied = given and not name.startswith(HUB)
        file = job.encoders.with_name(kind + "-encoder" + (Path(given).suffix if copied else ".safetensors"))
        sources = [Path(given), *[Path(given).with_name("config.json")] * (not copied)] if given else []
        trace.reuse(file, list(map(trace.read, sources)), partial(_obtain, name, given, job.options, file))
        found[kind] = file.name, trace.wrote(file)
    write_json(found, job.encoders)


def _obtain(name: str, given: str, options: Json, file: Path) -> str:
    from oncobench.features.encoders import require_encoder_weights  # imports torch, which given vectors do not need
    from oncobench.features.weights import fetch_weights

    if name.startswith(HUB):
        from oncobench.features.hub import store_from_hub

        store_from_hub(name, given, options, file)
    elif given:
        require_encoder_weights(name, given)
        with atomic(file) as scratch:
            shutil.copyfile(given, scratch)
    else:
        fetch_weights(name, file)
    return name
