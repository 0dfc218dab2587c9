"""The description that makes a folder a trained model. It holds no patient ID and no input path."""

from dataclasses import asdict, dataclass, field, fields
from pathlib import Path

from oncobench.errors import InputError
from oncobench.storage.files import Json, file_hash, fingerprint, read_json, tree, write_json

FORMAT = 2
# Format 2 differs in one thing: this name now stands for another network.
RENAMED_IN_FORMAT_2 = {"oncobench.mammography.models.lexiconnet": "oncobench.mammography.models.lexiconnet_format1"}
DESCRIPTION = "model.json"


@dataclass
class Description:
    """The content of `model.json`. Fields with a default are missing from some folders of format 1."""

    fingerprint: str  # the key of its training
    module: str
    file: str  # the name of a user's model's file
    settings: Json
    seed: int
    folds: int
    inputs: dict[str, str]  # a hash of each thing that it learnt from
    code: dict[str, str]
    packages: dict[str, str]
    study: str = ""  # none for a stage that serves other models
    task: str = "binary"
    checksums: dict[str, str] = field(default_factory=dict)
    details: Json = field(default_factory=dict)  # what its study adds; stored among the other keys

    @property
    def identity(self) -> str:
        """The same for two trainings that gave the same model."""
        weights = {name: content for name, content in self.checksums.items() if name.endswith(".safetensors")}
        return fingerprint(self.fingerprint, weights)

    def as_stored(self) -> Json:
        """As `model.json` holds it."""
        own = asdict(self)
        return {"format": FORMAT, **own.pop("details"), **own}

    def write(self, folder: Path) -> None:
        """Describe a folder that is otherwise complete."""
        self.checksums = {
            file.relative_to(folder).as_posix(): file_hash(file)
            for file in tree(folder)
            if file.is_file() and file != folder / DESCRIPTION
        }
        write_json(self.as_stored(), folder / DESCRIPTION)

    def is_whole(self, folder: Path) -> bool:
        """Whether every file is still as it was written."""
        return all(
            (folder / name).is_file() and file_hash(folder / name) == known for name, known in self.checksums.items()
        )


def read_description(folder: Path) -> Description:
    """Refuses a folder that is no model, or one from a later release."""
    if not (folder / DESCRIPTION).is_file():
        raise InputError(
            f"{folder}: this is not a model folder; it has no {DESCRIPTION}. Look for COHORT/MODEL/seedN/model."
        )
    try:
        stored = dict(read_json(folder / DESCRIPTION))
        if (version := stored.pop("format")) == 1:
            stored["module"] = RENAMED_IN_FORMAT_2.get(stored["module"], stored["module"])
        if version in (1, FORMAT):
            known = {item.name: stored.pop(item.name) for item in fields(Description) if item.name in stored}
            return Description(**known, details=stored)
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{folder / DESCRIPTION}: this file is damaged.") from None
    raise InputError(
        f"{folder}: this model has format {version}, and this release reads up to format {FORMAT}. Upgrade oncobench."
    )
