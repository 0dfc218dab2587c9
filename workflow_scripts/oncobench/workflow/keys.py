"""What is fresh. A job's key is a hash of its stage's version, its settings, its libraries' versions and the
content of what it reads. The key is kept beside the outputs, and an equal key means nothing to do.

Planning must be quick and has none of the job's libraries, so it goes by stamps. It only decides which jobs take a
closer look: a job whose stamps changed compares content, and ends at once if the key is the same.
"""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any, TypeVar

from oncobench.storage.files import fingerprint, read_json, set_aside, tree, write_json
from oncobench.workflow.content import content_hash, output_hash, stamp
from oncobench.workflow.job import Job

Seen = dict[str, tuple[str, str]]  # each file's stamp, and the hash of its content
Result = TypeVar("Result")
UNREAD = ""  # in place of a hash: only the stamp counts


@dataclass
class Record:
    """What a finished job leaves beside its outputs."""

    key: str = ""
    planned: str = ""  # all that planning can see of the key
    outputs: list[str] = field(default_factory=list)
    read: Seen = field(default_factory=dict)
    written: Seen = field(default_factory=dict)  # undeclared files, by their path under `results`


def key_file(output: Path) -> Path:
    """Where the key of an output lives."""
    return output.parent / ".keys" / f"{output.name}.json"


def _read_key(output: Path) -> dict[str, Any]:
    try:
        return dict(read_json(key_file(output)))
    except (OSError, ValueError):
        return {}


@cache
def library_version(name: str) -> str:
    """Major and minor only: a patch release is taken to change no number."""
    try:
        return ".".join(version(name).split(".")[:2])
    except PackageNotFoundError:
        return ""


def _planned(job: Job, software: str) -> str:
    inputs = [output_hash(path) for path in job.inputs]
    return fingerprint(job.rule, job.stage.version, job.settings, inputs, job.user_files, software)


def seems_fresh(job: Job, software: str) -> bool:
    """Whether the job can be left out of a run. `software` stands for the environment that it would run in."""
    record = Record(**_read_key(job.outputs[0]))
    return (
        not job.stage.always
        and record.planned == _planned(job, software)
        and record.outputs == [output_hash(path) for path in job.outputs]
        and all(stamp(path) == seen[0] for path, seen in record.read.items())
        and all(stamp(job.at.results / path) == seen[0] for path, seen in record.written.items())
    )


class Trace:
    """Runs one job, and notes the files that it reads and writes besides its declared ones."""

    def __init__(self, job: Job, threads: int = 1, forced: bool = False) -> None:
        self.job, self.threads, self.forced = job, threads, forced
        self._earlier, self._record = Record(**_read_key(job.outputs[0])), Record()
        self._started = time.time_ns()
        self._known = {str(job.at.results / path): seen for path, seen in self._earlier.written.items()}
        self._known |= self._earlier.read
        libraries = {name: library_version(name) for name in job.stage.libraries}
        self._recipe = fingerprint(job.rule, job.stage.version, job.settings, libraries)

    def bring_up_to_date(self, software: str = "") -> bool:
        """Run the job unless its key is the same. Returns whether it ran."""
        job, record = self.job, self._record
        record.planned = _planned(job, software)
        record.key = self.key([output_hash(path) for path in job.inputs], [self.read(path) for path in job.user_files])
        if outdated := self.forced or job.stage.always or not self._is_fresh():
            job.run(self)
            self._remove_leftovers()
        else:
            record.read = {path: self._look(path, seen[1] != UNREAD) for path, seen in self._earlier.read.items()}
            record.read |= {path: self._look(path) for path in job.user_files}
            record.written = {path: self._look(job.at.results / path) for path in self._earlier.written}
        record.outputs = [output_hash(path) for path in job.outputs]
        write_json(vars(record), key_file(job.outputs[0]))
        return outdated

    @property
    def files_read(self) -> list[str]:
        """Besides the declared ones."""
        return [path for path in self._record.read if path not in self.job.user_files]

    def key(self, *content: object) -> str:
        """The job's key, narrowed to one costly piece of its work by the `content` that this piece is made from."""
        return fingerprint(self._recipe, content)

    def read(self, path: str | Path) -> str:
        """Call this before reading an undeclared file. Returns the hash of its content."""
        seen = self._record.read[str(path)] = self._look(path)
        return seen[1]

    def listed(self, paths: Iterable[Path]) -> None:
        """Note files and folders that were searched rather than read whole. Any new stamp reruns the job."""
        for path in paths:
            changed_meanwhile = path.exists() and path.stat().st_ctime_ns >= self._started
            self._record.read[str(path)] = "" if changed_meanwhile else stamp(path), UNREAD

    def wrote(self, path: Path) -> str:
        """Note an undeclared file or folder as part of the result. Returns the hash of its content."""
        files = [file for file in tree(path) if not file.is_dir() and file not in self.job.outputs]
        seen = {str(file.relative_to(self.job.at.results)): self._look(file) for file in files or [path]}
        self._record.written |= seen
        return fingerprint([content for _, content in seen.values()])

    def make_way(self, path: Path) -> Path:
        """Before writing where users keep files too: one that this job did not write is set aside."""
        if path.exists() and not self._is_ours(str(path.relative_to(self.job.at.results))):
            set_aside(path)
        return path

    def kept(self, bulk: Path, key: str) -> Any:
        """What was remembered with an undeclared file or folder. None if it has another key, or is damaged."""
        piece = _read_key(bulk)
        if self.forced or piece.get("key") != key:
            return None
        files = {bulk.parent / name: seen for name, seen in piece["files"].items()}
        for file, seen in files.items():
            self._known.setdefault(str(file), seen)
        if any(self._look(file)[1] != seen[1] for file, seen in files.items()):
            return None
        self.wrote(bulk)
        return piece["result"]

    def keep(self, bulk: Path, key: str, result: object) -> None:
        """Remember `result`, which is JSON data, with what was just written to `bulk`. This survives a kill."""
        self.wrote(bulk)
        files = {str(file.relative_to(bulk.parent)): self._look(file) for file in tree(bulk) if file.is_file()}
        write_json({"key": key, "files": files, "result": result}, key_file(bulk))

    def reuse(self, bulk: Path, content: object, make: Callable[[], Result]) -> Result:
        """Call `make`, which writes `bulk`, unless it was made from the same `content` before."""
        result: Result = self.kept(bulk, self.key(content))
        if result is None:
            result = make()
            self.keep(bulk, self.key(content), result)
        return result

    def _look(self, path: str | Path, by_content: bool = True) -> tuple[str, str]:
        name, now = str(path), stamp(path)
        if not by_content:
            return now, UNREAD
        if name not in self._known or self._known[name][0] != now or self._known[name][1] == UNREAD:
            self._known[name] = now, content_hash(path)
        return now, self._known[name][1]

    def _is_ours(self, name: str) -> bool:
        seen = self._earlier.written.get(name)
        return seen is not None and self._look(self.job.at.results / name)[1] == seen[1]

    def _is_fresh(self) -> bool:
        earlier = self._earlier
        return (
            earlier.key == self._record.key
            and earlier.outputs == [output_hash(path) for path in self.job.outputs]
            and all(
                stamp(path) == seen[0] if seen[1] == UNREAD else self._look(path)[1] == seen[1]
                for path, seen in earlier.read.items()
            )
            and all(map(self._is_ours, earlier.written))
        )

    def _remove_leftovers(self) -> None:
        for name in self._earlier.written.keys() - self._record.written.keys():
            if self._is_ours(name):
                (self.job.at.results / name).unlink(missing_ok=True)
