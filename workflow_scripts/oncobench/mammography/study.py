"""The mammography study's part in the plan."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from oncobench.cohorts.findings import NOTE, WARNING, Finding, about
from oncobench.cohorts.jobs import IndexDataset, Store
from oncobench.cohorts.plan import CohortPlan, Explained, PlannedRun
from oncobench.cohorts.study import Illustration, NewInputs, Presentation, Study
from oncobench.config.keys import ModelSpec
from oncobench.errors import listed
from oncobench.features.jobs import FetchWeights, Weights
from oncobench.mammography import jobs
from oncobench.mammography.settings import BURNT_IN, TINY, Framing, MammographyCohort, learns_from_crops, weights_of
from oncobench.workflow.job import Needs, UserFile

if TYPE_CHECKING:
    import pandas as pd

    from oncobench.training.predictions import NewSamples

Plan = CohortPlan[MammographyCohort]
ACQUISITION = ["rows", "columns", "bits", "window", "manufacturer"]


@dataclass(frozen=True)
class Pictured:
    """The evidence of one model's first seed."""

    store: Store
    evidence: Path
    prototypes: Path


@dataclass(frozen=True)
class MammographyPresentation(Presentation):
    """Adds pictures of what each model looked at."""

    pictured: dict[str, Pictured] = field(default_factory=dict)
    treatment: tuple[str, ...] = ()

    def methods(self) -> list[str]:
        credit = "Explanations were measured after Pathak et al. 2024 (arXiv:2403.20260)."
        return [*self.treatment, *[credit] * bool(self.pictured)]

    def illustrations(self, manifest: "pd.DataFrame", figure_path: Callable[[str], Path]) -> list[Illustration]:
        from oncobench.mammography.explanations.gallery import illustrate

        return illustrate(self.pictured, manifest, figure_path)


class MammographyStudy(Study[MammographyCohort]):
    """A sample is one image of a breast."""

    keys = MammographyCohort

    def store_name(self, cohort: MammographyCohort) -> str:
        return Framing(cohort.image_size).name

    def inspect(self, plan: Plan, index: IndexDataset, shard: int) -> jobs.PreprocessImages:
        return _preprocess(plan, Framing(plan.cohort.image_size), shard)

    def plan_sheet(self, plan: Plan) -> None:
        plan.add(jobs.DrawContactSheet(plan.at(plan.cohort.name), plan.manifest, plan.store))

    def borrowed_inputs(self, plan: Plan, lender: MammographyCohort, spec: ModelSpec) -> jobs.Images:
        theirs = replace(lender, pixel_aspect=plan.cohort.pixel_aspect)
        return jobs.Images(_store(plan, theirs.framing(spec.settings)))

    def model_inputs(self, plan: Plan, spec: ModelSpec, seed: int) -> jobs.Images:
        framing = plan.cohort.framing(spec.settings)
        store, weights = _store(plan, framing), _weights(plan, weights_of(spec.settings))
        if not plan.cohort.is_frozen(spec.settings):
            return jobs.Images(store, weights)
        backbone, precision = spec.settings["backbone"], spec.settings["precision"]
        folder = f"{plan.store_folder(framing.name)}/maps-{backbone}{'' if weights else '-random'}-{precision}"
        needs = Needs(4000, 480, gpu=plan.uses_gpu(backbone != TINY))
        shards = [
            jobs.ExtractMaps(plan.at(folder, f"shard{shard}", needs=needs), store, weights, backbone, precision, shard)
            for shard in range(plan.cohort.shards)
        ]
        return jobs.Images(store, maps=[plan.add(shard).maps for shard in shards])

    def needs(self, plan: Plan, spec: ModelSpec) -> Needs:
        if plan.cohort.is_frozen(spec.settings) or spec.settings["backbone"] == TINY:
            needs = Needs(3000, 240)
        else:
            needs = Needs(6000, 480) if "crop_steps" in spec.settings else Needs(16_000, 1440, threads=4)
        return replace(needs, gpu=plan.uses_gpu(spec.settings["backbone"] != TINY))

    def explain(self, plan: Plan, run: PlannedRun) -> Explained:
        judged: jobs.JudgePatches
        if run.trained:
            judged = self._score_explanations(plan, run)
        elif run.entry.patches:
            table = UserFile(run.entry.patches.replace("{seed}", str(run.seed)))
            at = plan.at_run(run.entry.name, run.seed)
            judged = plan.add(jobs.ImportPatches(at, plan.store, run.seed, table, run.predictions))
        else:
            return Explained()
        return Explained(judged.image_scores, judged.model_scores, judged.patches)

    def _score_explanations(self, plan: Plan, run: PlannedRun) -> jobs.ScoreExplanations:
        entry, seed = run.entry, run.seed
        assert run.trained and entry.spec
        explained = jobs.ExplainMammography(
            plan.at_run(entry.name, seed, replace(self.needs(plan, entry.spec), minutes=480), entry.conda),
            run.trained,
            entry.file,
            plan.scored.blinded,
            plan.scored.manifest,
            self.model_inputs(plan, entry.spec, seed),
            seed,
            plan.cohort.faithfulness_images,
        )
        scored = jobs.ScoreExplanations(
            plan.at_run(entry.name, seed),
            explained.images.store,
            seed,
            plan.add(explained).evidence,
            explained.faithfulness,
            plan.scored.manifest,
            plan.cohort.protocol,
        )
        return plan.add(scored)

    def presentation(self, plan: Plan, runs: list[PlannedRun]) -> MammographyPresentation:
        cohort = plan.cohort
        first = [run for run in runs if run.trained and run.seed == plan.config.seeds[0]]
        scored = {run.entry.name: self._score_explanations(plan, run) for run in first}
        frozen = [cohort.is_frozen(run.entry.spec.settings) for run in first if run.entry.spec]
        return MammographyPresentation(
            unit="images",
            classes=("benign", "malignant"),
            positives="are malignant",
            tags=("frozen backbone" if all(frozen) else "some backbones frozen",) if any(frozen) else (),
            outcome="whether a mammogram shows a malignant lesion",
            treatment=tuple(_methods(cohort)),
            probing=f"The top three patches were filled from their surroundings, on up to {cohort.faithfulness_images} "
            "test images per seed, malignant ones first.",
            pictured={name: Pictured(job.store, job.evidence, job.prototypes) for name, job in scored.items()},
        )

    def audit_columns(self, samples: "pd.DataFrame", inspected: "pd.DataFrame") -> tuple["pd.DataFrame", set[str]]:
        acquired = inspected.set_index("sample_id")[ACQUISITION].reindex(samples.sample_id)
        return acquired.set_axis(samples.index).add_prefix("image_"), set()

    def findings(self, samples: "pd.DataFrame", inspected: "pd.DataFrame", splits: "pd.DataFrame") -> Iterator[Finding]:
        doubts = inspected.set_index("sample_id").doubt.str.split("; ").explode()
        for doubt, images in doubts[doubts != ""].groupby(doubts[doubts != ""]):
            if str(doubt).startswith(BURNT_IN):
                text = f"Images with {doubt}: {{}}. They are used, but no shared picture shows them."
                yield from about("burnt_in_text", WARNING, images.index, text)
            else:
                yield from about("image", NOTE, images.index, f"Images to check on the contact sheet ({doubt}): {{}}.")

    def subgroups(self, tested: "pd.DataFrame", lesions_or_scans: "pd.DataFrame") -> "pd.DataFrame":
        columns = tested.filter(["density", "view", "lesion_type"])
        return columns.assign(lesions=tested.normal == 0) if "normal" in tested and tested.normal.any() else columns

    def coarser_units(self, run: "pd.DataFrame", tested: "pd.DataFrame") -> Iterator[tuple[str, "pd.DataFrame"]]:
        from oncobench.mammography.breasts import breasts_and_exams

        return breasts_and_exams(run, tested)

    def new_samples(self, model: Path, given: NewInputs, device: str) -> "NewSamples":
        from oncobench.mammography.new_images import prepare_images

        return prepare_images(model, given)


def _preprocess(plan: Plan, framing: Framing, shard: int) -> jobs.PreprocessImages:
    at, index = plan.at(plan.store_folder(framing.name), f"shard{shard}"), plan.index
    return jobs.PreprocessImages(at, index.samples, index.lesions_or_scans, shard, plan.cohort.shards, framing)


def _store(plan: Plan, framing: Framing) -> Store:
    shards = [_preprocess(plan, framing, shard) for shard in range(plan.cohort.shards)]
    return plan.gather(plan.store_folder(framing.name), shards)


def _methods(cohort: MammographyCohort) -> Iterator[str]:
    """A sentence for each set of models that were treated alike."""
    treated = defaultdict(list)
    for name, settings in ((name, entry.spec.settings) for name, entry in cohort.entries.items() if entry.spec):
        framing = cohort.framing(settings)
        fitted = "scaled in its true shape to fit" if framing.pixel_aspect else "stretched to"
        if learns_from_crops(settings):
            backbone = "was trained on crops around the training patients' lesions"
        else:
            backbone = "was frozen" if cohort.is_frozen(settings) else "was trained with the head"
        start = f"pretrained {settings['backbone']}" if weights_of(settings) else f"untrained {settings['backbone']}"
        treated[fitted, framing.size, backbone].append(f"{name} (from {start})")
    for (fitted, (height, width), backbone), names in treated.items():
        yield (
            f"For {listed(names)}, each breast was cropped and {fitted} {height} × {width} pixels, "
            f"and the backbone {backbone}."
        )


def _weights(plan: Plan, name: str) -> Weights:
    if name in plan.config.weights:
        return UserFile(plan.config.weights[name])
    return plan.add(FetchWeights(plan.at(name), name)).weights if name else None
