"""The stages that only mammograms have."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from oncobench.cohorts.jobs import DECODERS, DrawSheet, InspectShard, Store
from oncobench.features.jobs import Weights
from oncobench.mammography.settings import Framing
from oncobench.training.jobs import LEARNING, ModelInputs
from oncobench.workflow.job import Job, Needs, Output, Stage, UserFile
from oncobench.workflow.keys import Trace

if TYPE_CHECKING:
    from oncobench.mammography.trained import Trained
    from oncobench.training.predictions import StoredModel
    from oncobench.training.runs import Lesson, Training


@dataclass(frozen=True)
class Images(ModelInputs):
    """The image store, with a backbone's starting `weights` or, if it is frozen, its `maps`."""

    store: Store
    weights: Weights = None
    maps: list[Path] = field(default_factory=list)

    def training(self, lesson: "Lesson", trace: Trace) -> "Training":
        from oncobench.mammography.train import plan_training

        return plan_training(self, lesson, trace)

    def scorer(self, model: "StoredModel", samples: int) -> "Trained":
        from oncobench.mammography.trained import Trained

        return Trained(model, self, samples)


@dataclass(frozen=True)
class PreprocessImages(InspectShard):
    """Crops one shard's images, and places their lesions."""

    stage = Stage("", 3, DECODERS, "images", Needs(3000, 240))
    framing: Framing
    strays: tuple[str, ...] = ()  # files that were merely found in a folder, and need not be images

    def run(self, trace: Trace) -> None:
        from oncobench.mammography.preprocess import preprocess_shard

        preprocess_shard(self, trace)


@dataclass(frozen=True)
class DrawContactSheet(DrawSheet):
    """Shows the crops, and lists the lesions in the original images' pixels."""

    lesions = Output("{job}/lesions.csv")

    def run(self, trace: Trace) -> None:
        from oncobench.mammography.sheet import draw_contact_sheet

        draw_contact_sheet(self)


@dataclass(frozen=True)
class ExtractMaps(Job):
    """Runs a frozen backbone over one shard."""

    stage = Stage("features", 3, ("torch", "timm"), "torch")
    store: Store
    weights: Weights
    backbone: str
    precision: str
    shard: int

    maps = Output("stores/{job}/maps.json")

    def run(self, trace: Trace) -> None:
        from oncobench.mammography.maps import extract_maps

        extract_maps(self, trace)


@dataclass(frozen=True)
class ExplainMammography(Job):
    """Gathers a model's evidence on the test images, and probes it on `probed` of them."""

    stage = Stage("", 4, (*LEARNING, "opencv-python-headless"), "torch")
    trained: Path
    file: str
    blinded: Path
    manifest: Path
    images: Images
    seed: int
    probed: int

    evidence = Output("{job}/evidence.npz")
    faithfulness = Output("{job}/faithfulness.csv")

    def run(self, trace: Trace) -> None:
        from oncobench.mammography.explanations.explain import explain

        explain(self)


@dataclass(frozen=True)
class JudgePatches(Job):
    """Scores patches against the lesions."""

    store: Store
    seed: int

    patches = Output("{job}/patches.csv")
    image_scores = Output("{job}/image_scores.csv")
    model_scores = Output("{job}/model_scores.csv")


@dataclass(frozen=True)
class ScoreExplanations(JudgePatches):
    """Scores a model's evidence, from tables alone."""

    stage = Stage("explain", 2, ("numpy",), needs=Needs(4000))
    evidence: Path
    faithfulness: Path
    manifest: Path
    protocol: str

    prototypes = Output("{job}/prototypes.csv")

    def run(self, trace: Trace) -> None:
        from oncobench.mammography.explanations.scores import score_explanations

        score_explanations(self)


@dataclass(frozen=True)
class ImportPatches(JudgePatches):
    """Scores another tool's patches."""

    stage = Stage("explain", 1, ("numpy",))
    table: UserFile
    predictions: Path

    def run(self, trace: Trace) -> None:
        from oncobench.mammography.explanations.external import import_patches

        import_patches(self)
