"""The study's config keys, and the settings that all its models have."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

from oncobench.config.keys import Cohort
from oncobench.config.ranges import Count, Dropout, NonNegative, OneOrMore, Positive, Range, TwoOrMore
from oncobench.config.registry import MODELS
from oncobench.config.settings import ModelSettings, Values
from oncobench.config.validation import conform

TINY = "tiny"
BURNT_IN = "burnt-in text"  # how an image's doubt begins if the image may show a name
PIXEL_ASPECTS = Range(0.2, 5)
Side = Annotated[int, Range(32, 4096)]


@dataclass(frozen=True)
class Framing:
    """How breasts are stored: stretched to `size`, or in their true shape if the files' `pixel_aspect` is given."""

    size: tuple[int, int]
    pixel_aspect: float = 0.0  # a pixel's height over its width

    @property
    def name(self) -> str:
        return "{}x{}".format(*self.size) + (f"-unstretched{self.pixel_aspect:g}" if self.pixel_aspect else "")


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


class CropSettings(MammographySettings):
    """Of CropNet and LexiconNet. docs/lexiconnet.md explains them."""

    backbone: str = "convnext_tiny.fb_in22k"
    image_size: tuple[Side, Side] = (832, 416)
    views: Literal["film", "breast"] = "film"
    crop_size: Annotated[int, Range(32, 1024)] = 128
    crop_steps: OneOrMore = 400
    crops_per_batch: TwoOrMore = 32
    film_steps: OneOrMore = 600
    batch_size: TwoOrMore = 8
    hidden: OneOrMore = 64
    spots: OneOrMore = 16
    breast_context: bool = True
    suspicion_weight: NonNegative = 0.4
    channel_dropout: Dropout = 0.3
    backbone_rate: NonNegative = 3e-4
    rate: NonNegative = 2e-3
    weight_decay: NonNegative = 0.1
    image_loss: NonNegative = 0.5
    word_loss: NonNegative = 0.25

    def idle(self, variant: str) -> dict[str, str]:
        idle = {"checkpointing": "it trains on crops"}
        if self.backbone == TINY:
            idle["pretrained"] = "the backbone is `tiny`"
        return idle | ({"augmentation": "a pretrained backbone sees each whole film once"} if weights_of(self) else {})


CROPS_FROM_SCRATCH = {
    "augmentation": "flip",
    "crop_size": 32,
    "crop_steps": 500,
    "film_steps": 150,
    "spots": 4,
    "channel_dropout": 0.0,
    "backbone_rate": 3e-3,
    "rate": 6e-3,
    "word_loss": 1.0,
}


@dataclass
class MammographyCohort(Cohort):
    """docs/config.md explains these keys."""

    default_models: ClassVar[tuple[str, ...]] = tuple(MODELS["mammography"])
    own_model_settings = MammographySettings
    takes_patches = True

    image_size: tuple[Side, Side] = (1536, 768)
    pixel_aspect: Annotated[float, PIXEL_ASPECTS] = 1.0
    finetune: bool = True
    faithfulness_images: Count = 100

    def settle(self, where: str) -> None:
        # Each image costs three more passes through the backbone, which a frozen run otherwise avoids.
        if not self.finetune and "faithfulness_images" not in self.given:
            self.faithfulness_images = 6

    def variant(self, settings: Values) -> tuple[str, Values]:
        """Published rates suit a pretrained backbone that is fine-tuned, and nothing else."""
        size = {"image_size": list(self.image_size)} if "image_size" in self.given & settings.keys() else {}
        if self.is_frozen(settings):
            return "FROZEN", size | {"channel_dropout": 0.35, "augmentation": "none"}
        if "crop_steps" in settings:
            return "", size | ({"augmentation": "none"} if weights_of(settings) else CROPS_FROM_SCRATCH)
        return ("FROM_SCRATCH", size | {"augmentation": "flip"}) if settings["backbone"] == TINY else ("", size)

    def is_frozen(self, settings: Values) -> bool:
        """Crops are the cheap way to fine-tune, so `finetune: false` spares the models that learn from them."""
        return not (self.finetune or learns_from_crops(settings))

    def encoders(self) -> set[str]:
        return {name for entry in self.entries.values() if entry.spec and (name := weights_of(entry.spec.settings))}

    def framing(self, settings: Values) -> Framing:
        """A model that names its own size gets breasts in their true shape."""
        if "image_size" not in settings:
            return Framing(self.image_size)
        return Framing(conform(settings["image_size"], tuple[Side, Side], "params.image_size"), self.pixel_aspect)


def learns_from_crops(settings: Mapping[str, Any]) -> bool:
    """Such a model gets the training lesions, and pixels rather than cached maps."""
    return "crop_size" in settings


def weights_of(settings: Mapping[str, Any]) -> str:
    """The name of the pretrained weights that a model starts from, if any."""
    return settings["backbone"] if settings["pretrained"] and settings["backbone"] != TINY else ""
