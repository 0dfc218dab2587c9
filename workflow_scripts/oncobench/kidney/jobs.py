"""The stages that only multimodal cohorts have."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from oncobench.cohorts.jobs import DECODERS, DrawSheet, InspectShard
from oncobench.kidney.settings import Extraction
from oncobench.storage.files import read_json
from oncobench.training.jobs import LEARNING, ModelInputs, Train
from oncobench.workflow.job import Job, Needs, Output, Stage, UserFile
from oncobench.workflow.keys import Trace

if TYPE_CHECKING:
    from oncobench.training.predictions import Scorer, StoredModel
    from oncobench.training.runs import Lesson, Training

SCAN_READERS = (*DECODERS, "simpleitk", "nibabel", "openslide-bin")
BYTES_PER_VOXEL = 20  # at most, for unevenly spaced slices: five copies in float32
STAGES = SELECTION, RECONSTRUCTION, ATTENTION = "selection", "reconstruction", "attention"


@dataclass(frozen=True)
class VectorShard:
    """A row per scan, and their vectors one after another."""

    scans: Path
    vectors: Path


@dataclass(frozen=True)
class Patients(ModelInputs):
    """The scans' vectors, and the fitted `stages` that turn them into a model's input."""

    vectors: list[VectorShard]
    stages: dict[str, Path] = field(default_factory=dict)
    score_test_by_epoch: bool = False

    def training(self, lesson: "Lesson", trace: Trace) -> "Training":
        from oncobench.kidney.pipeline import plan_training

        return plan_training(self, lesson)

    def scorer(self, model: "StoredModel", samples: int) -> "Scorer":
        from oncobench.kidney.trained import Trained

        return Trained(model, self.vectors)


@dataclass(frozen=True)
class ScansToSelect(Patients):
    """What the selection learns from. It keeps the encoders, so that its folder can read new scans."""

    encoders: Path | None = None

    def training(self, lesson: "Lesson", trace: Trace) -> "Training":
        from oncobench.kidney.pipeline import plan_selection

        return plan_selection(self, lesson)


@dataclass(frozen=True)
class MeasureScans(Job):
    """Finds each shard's largest volume."""

    stage = Stage("", 1, environment="images", needs=Needs(minutes=120))
    listed: Path
    shards: int

    largest = Output("stores/{job}/largest.json")

    def run(self, trace: Trace) -> None:
        from oncobench.kidney.scan_sizes import measure_scans

        measure_scans(self, trace)


def _memory_for_volumes(largest: Path | None, shard: int) -> int:
    """In MB."""
    return int(read_json(largest)[shard] * BYTES_PER_VOXEL / 1e6) if largest and largest.exists() else 0


@dataclass(frozen=True)
class InspectScans(InspectShard):
    """Opens each scan of a shard once, before any encoder runs."""

    stage = Stage("", 3, SCAN_READERS, "torch", Needs(4000, 480))
    tile_microns: float
    largest: Path | None = None

    def memory_mb(self) -> int:
        return self.needs.memory_mb + _memory_for_volumes(self.largest, self.shard)

    def run(self, trace: Trace) -> None:
        from oncobench.kidney.scans import inspect_shard

        inspect_shard(self, trace)


@dataclass(frozen=True)
class DrawScanSheet(DrawSheet):
    """Shows each raw scan."""

    def run(self, trace: Trace) -> None:
        from oncobench.kidney.sheet import draw_scan_sheet

        draw_scan_sheet(self)


@dataclass(frozen=True)
class PrepareEncoders(Job):
    """Gathers the weights that the raw scans need. Local, because compute nodes are often offline."""

    stage = Stage("", 1, environment="torch", local=True)
    inspected: Path
    names: dict[str, str]  # for each kind of scan
    given: dict[str, UserFile]
    options: dict[str, object]

    encoders = Output("stores/{job}/encoders.json")

    def run(self, trace: Trace) -> None:
        from oncobench.kidney.encoder_files import prepare_encoders

        prepare_encoders(self, trace)


@dataclass(frozen=True)
class ExtractVectors(Job):
    """A vector for each usable scan of a shard."""

    stage = Stage("features", 5, (*SCAN_READERS, "torch", "timm"), "torch")
    inspected: Path
    encoders: Path
    extraction: Extraction
    shard: int
    largest: Path | None = None

    scans = Output("stores/{job}/scans.csv")
    vectors = Output("stores/{job}/vectors.npy")

    def memory_mb(self) -> int:
        return self.needs.memory_mb + _memory_for_volumes(self.largest, self.shard)

    def run(self, trace: Trace) -> None:
        from oncobench.kidney.extraction import extract_vectors

        extract_vectors(self, trace)


@dataclass(frozen=True)
class SelectScans(Train):
    """Fits the coding of the columns and the choice of one scan per modality."""

    stage = Stage("", 3, LEARNING, "torch")
    model_inputs: ScansToSelect

    selected = Output("{job}/selected.csv")

    @property
    def rule(self) -> str:
        return "select_scans"

    def run(self, trace: Trace) -> None:
        from oncobench.kidney.pipeline import list_selected

        super().run(trace)
        list_selected(self)


@dataclass(frozen=True)
class TrainReconstruction(Train):
    """Learns to fill in a missing modality."""

    stage = Stage("", 1, LEARNING, "torch")

    @property
    def rule(self) -> str:
        return "train_reconstruction"


@dataclass(frozen=True)
class TrainAttention(Train):
    """Learns to score a modality's tiles, for the models that take that score as an input."""

    stage = Stage("", 1, LEARNING, "torch")

    @property
    def rule(self) -> str:
        return "train_attention"


@dataclass(frozen=True)
class JudgeReconstruction(Job):
    """Measures each way of filling in on the test patients' real vectors."""

    stage = Stage("explain", 1, LEARNING, "torch", Needs(3000))
    blinded: Path
    patients: Patients

    errors = Output("{job}/errors.csv")

    def run(self, trace: Trace) -> None:
        from oncobench.kidney.trained import judge_reconstruction

        judge_reconstruction(self)


@dataclass(frozen=True)
class ScoreTestEpochs(Job):
    """The paper's rule: the epoch that does best on the test set."""

    stage = Stage("explain", 1, local=True)
    trained: Path
    blinded: Path
    predictions: Path

    by_epoch = Output("{job}/test_by_epoch.csv")
    model_scores = Output("{job}/model_scores.csv")

    def run(self, trace: Trace) -> None:
        from oncobench.kidney.best_epoch import score_test_epochs

        score_test_epochs(self)


@dataclass(frozen=True)
class ExplainPatients(Job):
    """Says what each test patient's score is made of."""

    stage = Stage("explain", 1, LEARNING, "torch")
    trained: Path
    file: str
    blinded: Path
    manifest: Path
    vectors: list[VectorShard]

    contributions = Output("{job}/contributions.csv")
    coefficients = Output("{job}/coefficients.csv")
    attention = Output("{job}/attention.csv")
    probes = Output("{job}/faithfulness.csv")
    without = Output("{job}/without.csv")
    maps = Output("{job}/maps.json")  # lists the pictures in `maps/`

    def run(self, trace: Trace) -> None:
        from oncobench.kidney.explanations.explain import explain_patients

        explain_patients(self, trace)
