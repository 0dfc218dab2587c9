"""One cohort's jobs, up to the approved split. Its study and the whole plan add the rest."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Generic, TypeVar

from oncobench.cohorts import jobs
from oncobench.config.keys import SPLIT_KEYS, Cohort, Config, Entry
from oncobench.config.registry import SOURCES
from oncobench.storage.files import fingerprint
from oncobench.workflow.job import Job, Needs, Place, UserFile

if TYPE_CHECKING:
    from oncobench.cohorts.study import Study

Keys = TypeVar("Keys", bound=Cohort)
SomeJob = TypeVar("SomeJob", bound=Job)


@dataclass(frozen=True)
class Explained:
    """The tables of a run's explanations that the metrics read."""

    sample_scores: Path | None = None  # sample_id, and a column for each metric that is a mean over samples
    model_scores: Path | None = None  # metric, value
    patches: Path | None = None
    without: Path | None = None  # sample_id, the input that it is scored `without`, and those scores


@dataclass(frozen=True)
class PlannedRun:
    """One model entry under one seed."""

    entry: Entry
    seed: int
    predictions: Path
    validation: Path
    trained: Path | None = None  # for a model that is trained here


@dataclass(frozen=True)
class Scored:
    """The tables that all stages after training read. Their `test` samples are the ones to score."""

    manifest: Path
    splits: Path
    blinded: Path


class CohortPlan(Generic[Keys]):
    """Holds the jobs, and the paths of the files that later stages read."""

    def __init__(self, cohort: Keys, config: Config, study: "Study[Keys]") -> None:
        self.cohort, self.config, self.study = cohort, config, study
        self.jobs: dict[Path, Job] = {}
        self.index = index = self._index()
        self.path = index.path
        table = UserFile(self.path) if cohort.named_columns and SOURCES[cohort.source].identify else None
        listing = index.samples, index.lesions_or_scans, cohort.protocol, cohort.source, cohort.named_columns, table
        self.manifest = self.add(jobs.WriteManifest(self.at(cohort.name), *listing)).manifest
        self.store_name = self.store_folder(study.store_name(cohort))
        self.store = self.gather(self.store_name, [study.inspect(self, index, shard) for shard in range(cohort.shards)])
        study.plan_sheet(self)
        self.splits = self._split()
        at, shown = self.at(cohort.name), (self.manifest, self.splits)
        if cohort.score_on == "validation" and not cohort.is_external:
            sealed = self.add(jobs.SealTestSet(at := self.at(cohort.name, "sealed"), *shown, cohort.task))
            shown = sealed.manifest, sealed.splits
        self.audit = self._audit(*shown)
        self.blinded = self._approve(self.at(cohort.name), self.manifest, self.splits)
        self.scored = Scored(*shown, self._approve(at, *shown))

    def at(self, *names: str, needs: Needs | None = None, conda: str = "") -> Place:
        """The place of a job whose name is made of these folders."""
        device = self.config.device if needs and needs.gpu else "cpu"
        return Place(Path(self.config.results).expanduser(), "/".join(names), device, needs, conda)

    def at_run(self, model: str, seed: int, needs: Needs | None = None, conda: str = "") -> Place:
        """The place of a job for one model and seed."""
        return self.at(self.cohort.name, model, f"seed{seed}", needs=needs, conda=conda)

    def uses_gpu(self, gains: bool) -> bool:
        """Under `auto`, a job that gains nothing from a GPU does not wait for one."""
        return self.config.device == "cuda" or (self.config.device == "auto" and gains)

    def add(self, job: SomeJob) -> SomeJob:
        """A job that is added twice is planned once."""
        self.jobs[job.outputs[0]] = job
        return job

    def store_folder(self, name: str) -> str:
        """Cohorts that open the same files in the same way, which `name` stands for, share it under `stores`."""
        return f"{self.index.at.name}/{name}-{self.cohort.shards}"

    def gather(self, folder: str, shards: Sequence[jobs.InspectShard]) -> jobs.Store:
        """Add the jobs that fill a store."""
        parts = [jobs.Store(self.add(shard).inspected, shard.lesions_or_scans) for shard in shards]
        gathered = self.add(jobs.GatherShards(self.at(folder), parts))
        return jobs.Store(gathered.inspected, gathered.lesions_or_scans)

    def _index(self) -> jobs.IndexDataset:
        cohort, options = self.cohort, self.cohort.source_options
        generated = None
        if cohort.phantoms:
            origin = f"{cohort.study}-{cohort.phantoms.patients}-{cohort.phantoms.seed}"
            generated = self.add(jobs.WritePhantoms(self.at(origin), cohort.source, cohort.phantoms)).table
        else:
            origin = str(Path(self.config.data, Path(cohort.path).expanduser()).expanduser())
        at = self.at(f"{cohort.source}-{fingerprint(origin, options)[:8]}")
        if SOURCES[cohort.source].download:
            self.add(jobs.DownloadDataset(at, cohort.source, origin, cohort.download, options))
        return self.add(jobs.IndexDataset(at, cohort.source, str(generated or origin), options, generated))

    def _split(self) -> Path:
        cohort = self.cohort
        rules = jobs.SplitRules(
            protocol=cohort.protocol,
            external=cohort.is_external,
            stated=tuple(sorted(cohort.stated.intersection(SPLIT_KEYS))),
            **{key: getattr(cohort, key) for key in SPLIT_KEYS},
        )
        job = jobs.SplitPatients(self.at(cohort.name), self.manifest, self.store.inspected, cohort.task, rules)
        return self.add(job).splits

    def _audit(self, manifest: Path, splits: Path) -> Path:
        cohort = self.cohort
        tests = cohort.test_share or cohort.folds > 1 or cohort.split_by or cohort.score_on == "validation"
        audit = jobs.AuditCohort(
            self.at(cohort.name),
            manifest,
            self.store,
            splits,
            self.index.findings,
            study=cohort.study,
            task=cohort.task,
            protocol=cohort.protocol,
            accept=cohort.accept,
            sides=["test"] if cohort.is_external else ["train", *["test"] * bool(tests)],
        )
        return self.add(audit).audit

    def _approve(self, at: Place, manifest: Path, splits: Path) -> Path:
        return self.add(jobs.ApproveCohort(at, manifest, splits, self.audit, self.cohort.task, self.path)).blinded
