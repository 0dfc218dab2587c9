"""Run a source and store what it found."""

import logging
from importlib import import_module
from pathlib import Path
from typing import Any

from oncobench.errors import InputError, some
from oncobench.storage.tables import write_csv
from oncobench.watch import record_inputs


def index_dataset(module: str, path: str, options: dict[str, Any], token: str, samples: Path, parts: Path) -> None:
    index = import_module(module).read(Path(path), **options)
    if "path" in index.samples:
        missing = index.samples.sample_id[index.samples.path == ""]
        if len(missing) == len(index.samples):
            raise InputError(
                f"{path}: the tables are here, but none of their {len(missing):,} images. "
                "The target `download` fetches them."
            )
        if len(missing):
            logging.warning("%d images are not in the download: %s", len(missing), some(missing, len(missing)))
    record_inputs(index.inputs, token, samples.with_name("inputs.json"))
    write_csv(index.samples, samples)
    write_csv(index.parts, parts)
