"""The multimodal study's part in the plan."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from oncobench.cohorts.findings import Finding
from oncobench.cohorts.jobs import IndexDataset
from oncobench.cohorts.plan import CohortPlan, Explained, PlannedRun
from oncobench.cohorts.study import Illustration, NewInputs, Presentation, Study, Table
from oncobench.config.keys import ModelSpec
from oncobench.kidney import jobs
from oncobench.kidney.jobs import ATTENTION, RECONSTRUCTION, SELECTION
from oncobench.kidney.settings import TINY, KidneyCohort, NetworkSettings
from oncobench.storage.files import fingerprint
from oncobench.workflow.job import Needs, UserFile

if TYPE_CHECKING:
    import pandas as pd

    from oncobench.training.predictions import NewSamples

Plan = CohortPlan[KidneyCohort]
RECONSTRUCTION_SETTINGS = NetworkSettings.defaults() | {"epochs": 600, "cosine": True}


@dataclass(frozen=True)
class ExplainedFiles:
    """Of one model and seed."""

    contributions: Path
    coefficients: Path
    maps: Path


@dataclass(frozen=True)
class KidneyPresentation(Presentation):
    """Adds the scans that were set aside, the errors of reconstruction, and the explanations."""

    scans: list[Path] = field(default_factory=list)
    normal_tissue: bool = True
    reconstruction_errors: list[Path] = field(default_factory=list)
    explained: dict[str, list[ExplainedFiles]] = field(default_factory=dict)
    pooling: dict[str, str] = field(default_factory=dict)  # for each model that is trained here
    encoders: dict[str, str] = field(default_factory=dict)

    def methods(self) -> list[str]:
        from oncobench.kidney.tables import scan_methods

        return list(scan_methods(self.scans, self.encoders, self.pooling))

    def counts(self, samples: "pd.Series") -> list[str]:
        from oncobench.kidney.tables import scan_counts

        return scan_counts(self.scans, samples)

    def left_out(self) -> list[str]:
        from oncobench.kidney.tables import scans_left_out

        return scans_left_out(self.scans, self.normal_tissue)

    def tables(self) -> list[Table]:
        from oncobench.kidney.tables import reconstruction_table

        return [reconstruction_table(self.reconstruction_errors)] if self.reconstruction_errors else []

    def explanation_tables(self, ratio_name: str) -> list[Table]:
        from oncobench.kidney.explanations.shown import contribution_table, ratio_tables

        return [contribution_table(self.explained), *ratio_tables(self.explained, ratio_name)]

    def illustrations(self, manifest: "pd.DataFrame", figure_path: Callable[[str], Path]) -> list[Illustration]:
        from oncobench.kidney.explanations.shown import attention_maps

        return list(attention_maps(self.explained))


class KidneyStudy(Study[KidneyCohort]):
    """A sample is one patient, with columns and any number of scans."""

    keys = KidneyCohort

    def store_name(self, cohort: KidneyCohort) -> str:
        return f"scans-{cohort.extraction.tile_microns:g}um"

    def inspect(self, plan: Plan, index: IndexDataset, shard: int) -> jobs.InspectScans:
        at = plan.at(plan.store_name, f"shard{shard}")
        listing = index.samples, index.lesions_or_scans, shard, plan.cohort.shards
        return jobs.InspectScans(at, *listing, plan.cohort.extraction.tile_microns, _largest(plan))

    def plan_sheet(self, plan: Plan) -> None:
        plan.add(jobs.DrawScanSheet(plan.at(plan.cohort.name), plan.manifest, plan.store))

    def borrowed_inputs(self, plan: Plan, lender: KidneyCohort, spec: ModelSpec) -> jobs.Patients:
        return jobs.Patients(_vectors(plan)[1])

    def model_inputs(self, plan: Plan, spec: ModelSpec, seed: int) -> jobs.Patients:
        encoders, vectors = _vectors(plan)
        scans = jobs.ScansToSelect(vectors, encoders=encoders)
        stages = {SELECTION: self._selection(plan, scans, seed if _selects(spec) else None)}
        if spec.settings.get("fill") == RECONSTRUCTION:
            stages |= {RECONSTRUCTION: self._reconstruction(plan, jobs.Patients(vectors, stages), seed)}
        if modality := spec.settings.get("attention"):
            averaged = jobs.Patients(vectors, {SELECTION: self._selection(plan, scans, None)})
            stages |= {ATTENTION: self._attention(plan, averaged, modality, seed)}
        return jobs.Patients(vectors, stages, _follows_the_paper(plan.cohort))

    def _selection(self, plan: Plan, scans: jobs.ScansToSelect, seed: int | None) -> Path:
        """Without a seed, scans are only standardised and averaged, which all seeds share."""
        cohort = plan.cohort
        settings = {
            "selection": "mean" if seed is None else cohort.selection,
            "normal_tissue": cohort.normal_tissue,
            "extraction": vars(cohort.extraction),
            "raw": cohort.protocol == "published",
            "schedule": 1.0 if seed is None else cohort.schedule,
            "unknown_codes": _unknown_codes(cohort),
        }
        spec = ModelSpec("oncobench.kidney.selection", "", settings)
        at = plan.at(cohort.name, SELECTION, "mean" if seed is None else f"seed{seed}", needs=self.needs(plan, spec))
        return plan.add(jobs.SelectScans(at, plan.blinded, scans, spec, seed or 0, "", cohort.task)).trained

    def _reconstruction(self, plan: Plan, patients: jobs.Patients, seed: int) -> Path:
        settings = RECONSTRUCTION_SETTINGS | {"schedule": plan.cohort.schedule}
        spec = ModelSpec("oncobench.kidney.reconstruction", "", settings)
        at = plan.at_run(RECONSTRUCTION, seed, self.needs(plan, spec))
        patients = jobs.Patients(patients.vectors, dict(patients.stages))
        return plan.add(jobs.TrainReconstruction(at, plan.blinded, patients, spec, seed, "", plan.cohort.task)).trained

    def _attention(self, plan: Plan, patients: jobs.Patients, modality: str, seed: int) -> Path:
        spec = ModelSpec("oncobench.kidney.attention", "", {"modality": modality, "schedule": plan.cohort.schedule})
        at = plan.at(
            plan.cohort.name, ATTENTION, re.sub(r"\W", "_", modality), f"seed{seed}", needs=self.needs(plan, spec)
        )
        return plan.add(jobs.TrainAttention(at, plan.blinded, patients, spec, seed, "", plan.cohort.task)).trained

    def explain(self, plan: Plan, run: PlannedRun) -> Explained:
        self._reconstruction_errors(plan, run)
        if not run.trained:
            return Explained()
        job, epochs = self._explanation(plan, run), None
        if _follows_the_paper(plan.cohort):
            epochs = plan.add(
                jobs.ScoreTestEpochs(plan.at(job.at.name), run.trained, plan.blinded, run.predictions)
            ).model_scores
        return Explained(sample_scores=job.probes, model_scores=epochs, without=job.without)

    def _explanation(self, plan: Plan, run: PlannedRun) -> jobs.ExplainPatients:
        entry, scored = run.entry, plan.scored
        assert run.trained and entry.spec
        at = plan.at_run(entry.name, run.seed, self.needs(plan, entry.spec), entry.conda)
        return plan.add(
            jobs.ExplainPatients(at, run.trained, entry.file, scored.blinded, scored.manifest, _vectors(plan)[1])
        )

    def _reconstruction_errors(self, plan: Plan, run: PlannedRun) -> list[Path]:
        patients = run.entry.spec and self.model_inputs(plan, run.entry.spec, run.seed)
        if not patients or RECONSTRUCTION not in patients.stages:
            return []
        return [
            plan.add(
                jobs.JudgeReconstruction(plan.at_run(RECONSTRUCTION, run.seed), plan.scored.blinded, patients)
            ).errors
        ]

    def presentation(self, plan: Plan, runs: list[PlannedRun]) -> KidneyPresentation:
        cohort = plan.cohort
        explained: dict[str, list[ExplainedFiles]] = {}
        for run in (run for run in runs if run.trained):
            job = self._explanation(plan, run)
            explained.setdefault(run.entry.name, []).append(
                ExplainedFiles(job.contributions, job.coefficients, job.maps)
            )
        note = "The published figures come from the epoch that did best on the test patients, so they are optimistic."
        return KidneyPresentation(
            classes=("survived", "died"),
            positives="died",
            outcome=f"death within {cohort.horizon_days or 365:g} days"
            if cohort.horizon_days or cohort.is_release
            else "death",
            probing="The top 5% of each test patient's tiles were taken out of their bag.",
            pooling={run.entry.name: _pooling(cohort, run.entry.spec) for run in runs if run.entry.spec},
            encoders={kind: name for kind, (name, _) in cohort.extraction.encoders().items()},
            published_note=note if cohort.source == "mmist-ccrcc" else "",
            scans=[plan.store.inspected],
            normal_tissue=cohort.normal_tissue,
            explained=explained,
            reconstruction_errors=sorted({path for run in runs for path in self._reconstruction_errors(plan, run)}),
        )

    def audit_columns(self, samples: "pd.DataFrame", inspected: "pd.DataFrame") -> tuple["pd.DataFrame", set[str]]:
        from oncobench.kidney.tables import scan_columns

        return scan_columns(samples, inspected)

    def findings(self, samples: "pd.DataFrame", inspected: "pd.DataFrame", splits: "pd.DataFrame") -> Iterator[Finding]:
        from oncobench.kidney.tables import normal_slides, weak_predictors

        yield from weak_predictors(samples, splits)
        yield from normal_slides(inspected)

    def subgroups(self, tested: "pd.DataFrame", lesions_or_scans: "pd.DataFrame") -> "pd.DataFrame":
        from oncobench.kidney.tables import modality_subgroups

        return modality_subgroups(tested, lesions_or_scans)

    def new_samples(self, model: Path, given: NewInputs, device: str) -> "NewSamples":
        from oncobench.kidney.new_patients import prepare_patients

        return prepare_patients(model, given, device)


def _follows_the_paper(cohort: KidneyCohort) -> bool:
    return cohort.protocol == "published" and cohort.task == "binary" and cohort.score_on == "test"


def _selects(spec: ModelSpec) -> bool:
    """The paper's networks read one scan per modality. The other models read them all, and need no selection."""
    return "fill" in spec.settings


def _pooling(cohort: KidneyCohort, spec: ModelSpec) -> str:
    """How the model combines a patient's scans, or nothing if it reads none."""
    settings = spec.settings
    if "tiles" in settings or settings.get("attention"):
        return "attention"
    if "penalty" in settings or settings.get("modality") in ("", "clingen"):
        return ""
    return cohort.selection if _selects(spec) else "mean"


def _unknown_codes(cohort: KidneyCohort) -> dict[str, list[int]]:
    """What the release writes for "not known", per column. Grade 5 is GX, not assessable."""
    if not cohort.is_release:
        return {}
    return {"*": [-1]} | ({"grade": [-1, 5]} if cohort.protocol == "strict" else {})


def _largest(plan: Plan) -> Path | None:
    measure = jobs.MeasureScans(plan.at(plan.store_name), plan.index.lesions_or_scans, plan.cohort.shards)
    return plan.add(measure).largest if plan.cohort.has_own_scans else None


def _vectors(plan: Plan) -> tuple[Path, list[jobs.VectorShard]]:
    cohort, inspected = plan.cohort, plan.store.inspected
    folder = f"{plan.store_name}/vectors-{fingerprint(vars(cohort.extraction))[:8]}"
    names = {kind: name for kind, (name, _) in cohort.extraction.encoders().items() if name != TINY}
    given = {name: UserFile(plan.config.weights[name]) for name in names.values() if name in plan.config.weights}
    encoders = plan.add(
        jobs.PrepareEncoders(plan.at(folder), inspected, names, given, cohort.extraction.options)
    ).encoders
    encodes = cohort.has_own_scans
    needs = Needs(8000, 1440, threads=4 if encodes and names else 1, gpu=encodes and plan.uses_gpu(bool(names)))
    shards = [
        jobs.ExtractVectors(
            plan.at(folder, f"shard{shard}", needs=needs), inspected, encoders, cohort.extraction, shard, _largest(plan)
        )
        for shard in range(cohort.shards)
    ]
    return encoders, [jobs.VectorShard(plan.add(shard).scans, shard.vectors) for shard in shards]
