"""The weights of a store's encoders. `encoders.json` names them, and they lie beside it."""

import shutil
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from oncobench.errors import InputError
from oncobench.features.jobs import weights_path
from oncobench.kidney.jobs import PrepareEncoders
from oncobench.storage.files import atomic, read_json, write_json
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
        file = job.encoders.with_name(kind + "-encoder" + (Path(given).suffix if given else ".safetensors"))
        trace.reuse(file, given and trace.read(given), partial(_obtain, name, given, file))
        found[kind] = file.name, trace.wrote(file)
    write_json(found, job.encoders)


def _obtain(name: str, given: str, file: Path) -> str:
    from oncobench.features.encoders import require_encoder_weights  # imports torch, which given vectors do not need
    from oncobench.features.weights import fetch_weights

    if given:
        require_encoder_weights(name, given)
        with atomic(file) as scratch:
            shutil.copyfile(given, scratch)
    else:
        fetch_weights(name, file)
    return name
