"""The study's config keys, and the settings that all its models have."""

from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

from oncobench.config.keys import Cohort
from oncobench.config.ranges import Count, Dropout, NonNegative, OneOrMore, Positive, Range, TwoOrMore
from oncobench.config.registry import MODELS
from oncobench.config.settings import ModelSettings, Values

TINY = "tiny"
BURNT_IN = "burnt-in text"  # how an image's doubt begins if the image may show a name
Side = Annotated[int, Range(32, 4096)]


class MammographySettings(ModelSettings):
    """docs/models.md explains these."""

    schedule: Positive = 1.0
    backbone: str = "convnext_tiny.fb_in1k"
    pretrained: bool = True
    augmentation: Literal["affine", "views", "flip", "none"] = "affine"
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    checkpointing: Literal["auto", "always", "never"] = "auto"
    channel_dropout: Dropout = 0.0

    def idle(self, variant: str) -> dict[str, str]:
        if variant == "FROZEN":
            idle = dict.fromkeys(["augmentation", "checkpointing"], "a frozen backbone sees each image once")
        else:
            idle = {"channel_dropout": "the backbone is not frozen"}
        if self.backbone == TINY:
            idle |= dict.fromkeys(["pretrained", "checkpointing"], "the backbone is `tiny`")
        return idle


class BlackBoxSettings(MammographySettings):
    """Of the models that train in one phase."""

    epochs: OneOrMore = 50
    patience: Count = 10
    batch_size: TwoOrMore = 10
    rate: NonNegative = 1e-5
    weight_decay: NonNegative = 1e-5
    cosine: bool = False


class DistanceSettings(MammographySettings):
    """Of ProtoPNet and BRAIxProtoPNet++."""

    prototypes: TwoOrMore = 400
    depth: OneOrMore = 128
    initial_gain: Positive = 1.0
    initial_spread: NonNegative = 1.0
    batch_size: TwoOrMore = 12
    backbone_rate: NonNegative = 1e-5
    rate: NonNegative = 1e-4
    last_layer_rate: NonNegative = 1e-2
    weight_decay: NonNegative = 1e-5

    def idle(self, variant: str) -> dict[str, str]:
        return super().idle(variant) | ({"backbone_rate": "the backbone is frozen"} if variant == "FROZEN" else {})


@dataclass
class MammographyCohort(Cohort):
    """docs/config.md explains these keys."""

    default_models: ClassVar[tuple[str, ...]] = tuple(MODELS["mammography"])
    own_model_settings = MammographySettings
    takes_patches = True

    image_size: tuple[Side, Side] = (1536, 768)
    finetune: bool = True
    faithfulness_images: Count = 100

    def settle(self, where: str) -> None:
        # Each image costs three more passes through the backbone, which a frozen run otherwise avoids.
        if not self.finetune and "faithfulness_images" not in self.given:
            self.faithfulness_images = 6

    def variant(self, settings: Values) -> tuple[str, Values]:
        """Published rates suit a pretrained backbone that is fine-tuned, and nothing else."""
        if not self.finetune:
            return "FROZEN", {"channel_dropout": 0.35, "augmentation": "none"}
        return ("FROM_SCRATCH", {"augmentation": "flip"}) if settings["backbone"] == TINY else ("", {})

    def encoders(self) -> set[str]:
        return {name for entry in self.entries.values() if entry.spec and (name := weights_of(entry.spec.settings))}

    def must_match_lender(self) -> dict[str, object]:
        return super().must_match_lender() | {"image_size": self.image_size}


def weights_of(settings: Values) -> str:
    """The name of the pretrained weights that a model starts from, if any."""
    return settings["backbone"] if settings["pretrained"] and settings["backbone"] != TINY else ""
