"""The stages from a download to an approved split."""

from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name

from oncobench.config.keys import Download, Phantoms, SplitBy
from oncobench.config.registry import SOURCES
from oncobench.storage.files import write_json
from oncobench.workflow.job import Job, Needs, Output, Shown, Stage, UserFile
from oncobench.workflow.keys import Trace

DECODERS = ("numpy", "pydicom", "pillow", "opencv-python-headless", "pylibjpeg-libjpeg", "pylibjpeg-openjpeg")


@dataclass(frozen=True)
class Store:
    """What opening every file found: a row per image or scan, and a row per lesion or scan."""

    inspected: Path
    lesions_or_scans: Path


@dataclass(frozen=True)
class DownloadDataset(Job):
    """Fetches what is missing of a public dataset."""

    stage = Stage("download", 1, environment="images", needs=Needs(minutes=2880), local=True, always=True)
    source: str
    path: str
    download: Download
    options: dict[str, object]

    receipt = Output("stores/{job}/downloaded.json")

    def run(self, trace: Trace) -> None:
        resolve_name(SOURCES[self.source].download)(Path(self.path), self.download, **self.options)
        write_json({"source": self.source, **vars(self.download), **self.options}, self.receipt)


@dataclass(frozen=True)
class WritePhantoms(Job):
    """Writes a synthetic cohort, as a user's table and files."""

    stage = Stage("", 2, ("numpy", "opencv-python-headless"), "images")
    source: str
    phantoms: Phantoms

    table = Output("phantoms/{job}/cohort.csv")

    def run(self, trace: Trace) -> None:
        for path in resolve_name(SOURCES[self.source].phantoms)(self.phantoms.patients, self.phantoms.seed, self.table):
            trace.wrote(path)


@dataclass(frozen=True)
class IndexDataset(Job):
    """Lists a dataset's samples, whatever the protocol."""

    stage = Stage("", 3, ("pandas", "idc-index-data"), "images", Needs(minutes=120))
    source: str
    path: str
    options: dict[str, object]
    phantoms: Path | None = None

    samples = Output("stores/{job}/samples.csv")
    lesions_or_scans = Output("stores/{job}/lesions_or_scans.csv")
    findings = Output("stores/{job}/findings.csv")

    def run(self, trace: Trace) -> None:
        from oncobench.cohorts.index import index_dataset

        index_dataset(self, trace)


@dataclass(frozen=True)
class WriteManifest(Job):
    """The samples as one protocol sees them."""

    stage = Stage("manifest", 1, local=True)
    samples: Path
    lesions_or_scans: Path
    protocol: str
    source: str
    columns: list[str]  # those that the config names
    table: UserFile | None  # where they may be found

    manifest = Output("{job}/manifest.csv")

    def run(self, trace: Trace) -> None:
        from oncobench.cohorts.manifest import write_manifest

        write_manifest(self)


@dataclass(frozen=True)
class InspectShard(Job):
    """Opens one shard's files. `inspected` needs `sample_id`, `pixel_hash` and the reason why one is `excluded`."""

    samples: Path
    listed: Path  # the lesions or scans
    shard: int
    shards: int

    inspected = Output("stores/{job}/inspected.csv")
    lesions_or_scans = Output("stores/{job}/lesions_or_scans.csv")


@dataclass(frozen=True)
class GatherShards(Job):
    """Joins the shards' tables."""

    stage = Stage("preprocess", 1, local=True)
    shards: list[Store]

    inspected = Output("stores/{job}/inspected.csv")
    lesions_or_scans = Output("stores/{job}/lesions_or_scans.csv")

    def run(self, trace: Trace) -> None:
        from oncobench.cohorts.shards import gather

        gather([shard.inspected for shard in self.shards], self.inspected)
        gather([shard.lesions_or_scans for shard in self.shards], self.lesions_or_scans)


@dataclass(frozen=True)
class DrawSheet(Job):
    """Shows what the models will be given."""

    stage = Stage("preprocess", 2, environment="images")
    manifest: Path
    store: Store

    sheet = Output("{job}/contact_sheet.png", Shown("Audit", "contact_sheet", "contact sheet"))


@dataclass(frozen=True)
class SplitRules:
    """How patients are divided. docs/config.md explains the keys."""

    protocol: str = "strict"
    folds: int = 1
    split_seed: int = 8
    test_share: float = 0.2
    validation_share: float = 0.1
    splits: str = ""  # an earlier splits.csv to follow
    split_by: SplitBy | None = None
    external: bool = False  # everyone is a test patient
    stated: tuple[str, ...] = ()  # the keys that the user wrote, and that must therefore have an effect


@dataclass(frozen=True)
class SplitPatients(Job):
    """Divides the patients into training, validation and test."""

    stage = Stage("split", 2, local=True)
    manifest: Path
    inspected: Path
    task: str
    rules: SplitRules

    splits = Output("{job}/splits.csv")

    def run(self, trace: Trace) -> None:
        from oncobench.cohorts.split import write_splits

        write_splits(self, trace)


@dataclass(frozen=True)
class SealTestSet(Job):
    """The cohort as `score_on: validation` shows it: validation samples take the place of the test samples."""

    stage = Stage("", 1, local=True)
    whole_manifest: Path
    whole_splits: Path
    task: str

    manifest = Output("{job}/manifest.csv")
    splits = Output("{job}/splits.csv")

    def run(self, trace: Trace) -> None:
        from oncobench.cohorts.approve import seal

        seal(self)


@dataclass(frozen=True)
class AuditCohort(Job):
    """Looks for leaks, shortcuts and weak evidence."""

    stage = Stage("audit", 3, ("pandas", "scipy"), local=True)
    manifest: Path
    store: Store
    splits: Path
    on_reading: Path
    study: str
    task: str
    protocol: str
    accept: list[str]
    sides: list[str]  # those that must hold both classes

    audit = Output("{job}/audit.csv", Shown("Audit", "audit", "findings"))

    def run(self, trace: Trace) -> None:
        from oncobench.cohorts.audit import write_audit

        write_audit(self)


@dataclass(frozen=True)
class ApproveCohort(Job):
    """The gate between the audit and training."""

    stage = Stage("", 2, local=True)
    manifest: Path
    splits: Path
    audit: Path
    task: str
    path: str

    blinded = Output("{job}/blinded.csv")

    def run(self, trace: Trace) -> None:
        from oncobench.cohorts.approve import approve

        approve(self)


@dataclass(frozen=True)
class CheckOverlap(Job):
    """Before one cohort's model is scored on another. Each list holds the scored cohort's file, then the lender's."""

    stage = Stage("", 3, local=True)
    blinded: list[Path]
    inspected: list[Path]
    manifests: list[Path]
    tasks: list[str]
    accept: list[str]

    checked = Output("{job}.json")

    def run(self, trace: Trace) -> None:
        from oncobench.cohorts.overlap import require_alike, require_disjoint

        require_alike(self)
        require_disjoint(self.blinded, self.inspected, self.checked, self.accept)
