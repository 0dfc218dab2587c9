"""A job is one call of a stage. Its fields are all that it may read, so its key follows from them.

A `Path` field is another job's output, a `UserFile` is one of the user's, and any other value is a setting.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

if TYPE_CHECKING:
    from oncobench.workflow.keys import Trace

STEPS = ["manifest", "preprocess", "split", "audit", "features", "train", "predict", "explain", "metrics", "report"]


@dataclass(frozen=True)
class Needs:
    """What a job asks of a scheduler."""

    memory_mb: int = 2000
    minutes: int = 30
    threads: int = 1
    gpu: bool = False


@dataclass(frozen=True)
class Stage:
    """What all jobs of one rule have in common."""

    step: str  # the target that asks for it; without one, it runs when another job needs it
    version: int  # raise this whenever the same input would give another output
    libraries: tuple[str, ...] = ()  # those that shape its numbers
    environment: str = "tables"  # a file in envs/
    needs: Needs = Needs()
    local: bool = False  # too small to submit, or in need of the network
    always: bool = False  # its result depends on the world outside


@dataclass(frozen=True)
class Place:
    """Where and on what a job runs. None of it is part of the key."""

    results: Path
    name: str
    device: str = "cpu"
    needs: Needs | None = None  # in place of the stage's
    conda: str = ""  # in place of the stage's environment


@dataclass(frozen=True)
class UserFile:
    """A file from outside the workflow. Its content counts, and its path does not."""

    path: str


@dataclass(frozen=True)
class Shown:
    """How `snakemake --report` presents an output. `files` picks those of a folder."""

    category: str
    caption: str
    label: str
    files: str = ""


@dataclass(frozen=True)
class Output:
    """A file under `results` that Snakemake knows of. `{job}` stands for the job's name."""

    pattern: str
    shown: Shown | None = None

    @property
    def is_folder(self) -> bool:
        return self.pattern.endswith("/")

    def __get__(self, job: "Job", owner: type | None = None) -> Path:
        return job.at.results / self.pattern.replace("{job}", job.at.name)


@dataclass(frozen=True)
class Job(ABC):
    """Subclasses add fields, a `stage` and `Output`s. Planning imports them, so `run` imports its own code."""

    stage: ClassVar[Stage]
    at: Place

    @abstractmethod
    def run(self, trace: "Trace") -> None:
        """Write every output."""

    @property
    def rule(self) -> str:
        return re.sub(r"(?<=.)(?=[A-Z])", "_", type(self).__name__).lower()

    @property
    def needs(self) -> Needs:
        return self.at.needs or self.stage.needs

    def memory_mb(self) -> int:
        """Asked once its inputs exist, so a stage may go by them."""
        return self.needs.memory_mb

    @classmethod
    def declared(cls) -> dict[str, Output]:
        """The outputs by name, inherited ones first."""
        members = (item for kind in reversed(cls.__mro__) for item in vars(kind).items())
        return {name: value for name, value in members if isinstance(value, Output)}

    @property
    def outputs(self) -> list[Path]:
        return [getattr(self, name) for name in self.declared()]

    @property
    def inputs(self) -> list[Path]:
        return [value for _, value in _leaves(self) if isinstance(value, Path)]

    @property
    def user_files(self) -> list[str]:
        return [value.path for _, value in _leaves(self) if isinstance(value, UserFile)]

    @property
    def settings(self) -> dict[str, object]:
        return {name: value for name, value in _leaves(self) if not isinstance(value, Path | UserFile)}


def _leaves(value: Any, name: str = "") -> Iterator[tuple[str, object]]:
    if is_dataclass(value) and not isinstance(value, UserFile):
        members = {field.name: getattr(value, field.name) for field in fields(value)}
    elif isinstance(value, list | tuple | dict):
        members = value if isinstance(value, dict) else dict(enumerate(value))  # type: ignore[arg-type]
    else:
        yield name, value
        return
    for key, member in members.items():
        if not isinstance(member, Place):
            yield from _leaves(member, f"{name}.{key}")
