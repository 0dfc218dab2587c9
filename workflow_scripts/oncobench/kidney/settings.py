"""The study's config keys, and the settings that its networks have."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from oncobench.config.keys import Cohort
from oncobench.config.ranges import Count, NonNegative, OneOrMore, Positive, Range, TwoOrMore
from oncobench.config.settings import ModelSettings
from oncobench.config.validation import config_error, conform
from oncobench.features.jobs import HUB

TINY = "tiny"
TRUNCATED = {"resnet50-truncated": ("resnet50.tv_in1k", 16)}  # the whole network's name, and the stride it is cut at
Side = Annotated[int, Range(8, 1024)]


class NetworkSettings(ModelSettings):
    """docs/models.md explains these."""

    schedule: Positive = 1.0
    epochs: OneOrMore = 60
    batch_size: TwoOrMore = 14
    optimiser: Literal["adam", "adamw", "sgd"] = "adamw"
    rate: NonNegative = 1e-3
    cosine: bool = False
    oversampling: Count = 6
    fill: Literal["none", "zero", "mean", "reconstruction"] = "none"
    attention: str = ""


@dataclass(frozen=True)
class Extraction:
    """How raw scans become vectors."""

    volume_encoder: str = "medicalnet"
    volume_size: tuple[Side, Side, Side] = (56, 448, 448)
    slide_encoder: str = "resnet50-truncated"
    tile_microns: Positive = 128.0
    tile_pixels: Annotated[int, Range(16, 1024)] = 256
    max_tiles: Count = 0
    options: dict[str, Any] = field(default_factory=dict)

    def encoders(self) -> dict[str, tuple[str, int]]:
        """For each kind of raw scan, the network's name and the stride at which it is cut (0 for none)."""
        chosen = {"volume": self.volume_encoder, "slide": self.slide_encoder}
        return {kind: TRUNCATED.get(name, (name, 0)) for kind, name in chosen.items()}


@dataclass
class KidneyCohort(Cohort):
    """docs/config.md explains these keys."""

    default_models = ("early-mean", "stacked")
    own_model_settings = NetworkSettings
    inherited = (*Cohort.inherited, "predictors", "horizon_days", "censor_at_days", "extraction")

    predictors: list[str] = field(default_factory=list)
    scans: str = ""
    horizon_days: Positive | None = None
    censor_at_days: Positive | None = None
    follow_up: str = ""
    raw_scans: bool = False
    normal_tissue: bool = True
    selection: Literal["mil", "mean", "given"] = "mil"
    extraction: Extraction = Extraction()

    @property
    def is_release(self) -> bool:
        return self.source.startswith("mmist-ccrcc")

    @property
    def has_released_vectors(self) -> bool:
        return self.is_release and not self.raw_scans

    @property
    def has_own_scans(self) -> bool:
        return self.raw_scans if self.is_release else bool(self.scans)

    @property
    def schedule(self) -> float:
        """Of the stages that models share."""
        return float(conform(self.params.get("schedule") or 1, Positive, f"cohorts.{self.name}.params.schedule"))

    def settle(self, where: str) -> None:
        if not (self.is_release or self.predictors or self.scans):
            raise config_error(
                where, "list the columns that models may read under predictors, or name a table of scans."
            )
        if self.censor_at_days and self.censor_at_days < (self.horizon_days or 365):
            raise config_error(f"{where}.censor_at_days", "follow-up cannot end before `horizon_days`.")
        if self.extraction.options and not any(name.startswith(HUB) for name in self.encoders()):
            raise config_error(
                f"{where}.extraction.options", "this would have no effect, as no encoder is an hf-hub: name."
            )
        if self.is_release and self.protocol == "published" and "selection" not in self.given:
            self.selection = "given"
        if not self.has_own_scans and "shards" not in self.given:
            self.shards = 1

    def shared_params(self) -> set[str]:
        selects = self.selection == "mil" and (self.is_release or self.scans)
        attends = any(entry.spec and entry.spec.settings.get("attention") for entry in self.entries.values())
        return super().shared_params() | ({"schedule"} if selects or attends else set())

    def encoders(self) -> set[str]:
        return {name for name, _ in self.extraction.encoders().values()} - {TINY}

    def must_match_lender(self) -> dict[str, object]:
        return {"extraction": self.extraction, "horizon_days": self.horizon_days or 365}

    def idle(self) -> dict[str, str]:
        idle = super().idle()
        if self.has_released_vectors:
            idle["extraction"] = "the released vectors are used; `raw_scans: true` extracts new ones"
            if self.download.patients:
                idle["download"] = "the release is fetched whole; `download.patients` limits the raw scans"
        if self.is_external:
            idle |= dict.fromkeys(["selection", "normal_tissue"], "a borrowed model brings its own")
        if not (self.is_release or self.scans):
            idle |= dict.fromkeys(["extraction", "selection", "normal_tissue"], "the cohort has no table of scans")
        return idle
