"""The description that makes a folder a trained model. It holds no patient ID and no input path."""

from pathlib import Path
from typing import Any

from oncobench.errors import InputError
from oncobench.storage.files import read_json

FORMAT = 1
DESCRIPTION = "model.json"


def read_description(folder: Path) -> dict[str, Any]:
    if not (folder / DESCRIPTION).is_file():
        raise InputError(
            f"{folder}: this is not a model folder; it has no {DESCRIPTION}. Look for COHORT/MODEL/seedN/model."
        )
    try:
        description: dict[str, Any] = read_json(folder / DESCRIPTION)
        version = description["format"]
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{folder / DESCRIPTION}: this file is damaged.") from None
    if version != FORMAT:
        raise InputError(
            f"{folder}: this model has format {version}, and this release reads format {FORMAT}. Upgrade oncobench."
        )
    return description
