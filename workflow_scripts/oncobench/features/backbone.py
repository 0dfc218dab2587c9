"""A convolutional network that turns pictures into a feature map, as fast as the device allows."""

import logging
import sys
from collections.abc import Callable, Sequence, Set
from contextlib import suppress
from copy import deepcopy
from itertools import pairwise
from typing import Any

import torch
from torch import nn

from oncobench.errors import InputError
from oncobench.features.precision import keep_first_layers_exact

TINY = "tiny"
IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
# Compiling takes a minute or so, which only this many pixels of work repay.
PIXELS_WORTH_COMPILING = {"cpu": 5e8, "cuda": 2e10}


class Backbone(nn.Module):
    """`stride` cuts the network after its last stage of at most that stride; 0 keeps all of it."""

    mean: torch.Tensor
    deviation: torch.Tensor

    def __init__(self, name: str, weights: str = "", stride: int = 0, net: nn.Module | None = None) -> None:
        super().__init__()
        self.name, self.in_bfloat16, self.whole = name, False, stride == 0
        self.net: Any = net or (_tiny() if name == TINY else _timm(name, weights, stride))
        published = getattr(self.net, "pretrained_cfg", {})
        for key, field, default in (("mean", "mean", IMAGENET[0]), ("deviation", "std", IMAGENET[1])):
            self.register_buffer(key, torch.tensor(published.get(field, default)).view(1, 3, 1, 1), persistent=False)
        self.compiled: Callable[[torch.Tensor], torch.Tensor] | None = None
        self.to(memory_format=torch.channels_last)
        keep_first_layers_exact(self.net)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        """Grey or RGB images in [0, 1] to a float32 map."""
        with self.precision(images.device):
            return (self._compiled_features if self.compiled else self.features)(self.standardised(images)).float()

    def _compiled_features(self, images: torch.Tensor) -> torch.Tensor:
        assert self.compiled
        try:
            # The backward pass would otherwise be compiled later, where a failure cannot be caught.
            with torch._functorch.config.patch(force_non_lazy_backward_lowering=True):
                return self.compiled(images)
        except torch._dynamo.exc.TorchDynamoException as error:
            logging.warning("Compiling failed, so the job goes on uncompiled: %s", str(error).partition("\n")[0])
            self.compiled = None
            return self.features(images)

    def standardised(self, images: torch.Tensor) -> torch.Tensor:
        """The images as its first layer takes them."""
        return ((images - self.mean) / self.deviation).contiguous(memory_format=torch.channels_last)

    def precision(self, device: torch.device) -> torch.autocast:
        """The context in which its layers run."""
        return torch.autocast(device.type, torch.bfloat16, enabled=self.in_bfloat16)

    @torch.no_grad()
    def divided(self) -> list[tuple[nn.Sequential, int]]:
        """The layers of a network that is cut at stride 32: those up to stride 8, 16 and 32, with their channels."""
        layers = [
            part for child in self.net.children() for part in (child if type(child) is nn.Sequential else [child])
        ]
        stages, widths = {stride: nn.Sequential() for stride in (8, 16, 32)}, {}
        features = image = torch.linspace(0, 1, 3 * 64 * 64).view(1, 3, 64, 64)
        expected = self.eval().features(image)
        with suppress(RuntimeError, KeyError, NotImplementedError):
            for layer in layers:
                features = layer(features)
                stride = max(8, 64 // features.shape[-1])
                widths[stride] = features.shape[1]
                stages[stride].append(layer)
        if len(widths) < len(stages) or not torch.equal(features, expected):
            raise InputError(f"The backbone '{self.name}' is not a chain of stages, as ConvNeXt and ResNet are.")
        return [(stages[stride], widths[stride]) for stride in stages]

    def features(self, images: torch.Tensor) -> torch.Tensor:
        if self.name == TINY:
            features: torch.Tensor = self.net(images)
        else:
            features = self.net.forward_features(images) if self.whole else self.net(images)[-1]
        return features

    def speed_up(self, device: torch.device, bfloat16: bool, pixels: float) -> None:
        """`pixels` is the size of the whole job."""
        self.in_bfloat16 = bfloat16
        # In float32 a CPU is bound by its matrix products, which compiling does not speed up.
        helps = self.name != TINY and (bfloat16 or device.type == "cuda")
        if helps and pixels > PIXELS_WORTH_COMPILING[device.type]:
            torch.backends.cudnn.benchmark = True  # trying out each convolution's algorithms can take a minute too
            self.compiled = torch.compile(self.features)

    def map_shape(self, size: Sequence[int]) -> list[int]:
        """The map's channels, rows and columns."""
        try:
            shape = self._rehearse(size, set()).shape
        except (RuntimeError, AssertionError) as error:
            raise InputError(f"The backbone '{self.name}' cannot take images of size {list(size)} ({error}).") from None
        if len(shape) != 4 or getattr(self.net, "output_fmt", "NCHW") != "NCHW":
            raise InputError(
                f"The backbone '{self.name}' gives no convolutional feature map. Choose a convolutional timm model."
            )
        return list(shape[1:])

    def activation_bytes(self, size: Sequence[int], learning: Set[nn.Parameter]) -> int:
        """What a float32 step keeps of one image, if only those parameters learn."""
        kept: dict[int, torch.Tensor] = {}

        def keep(tensor: torch.Tensor) -> torch.Tensor:
            whole = tensor if tensor._base is None else tensor._base  # several layers may keep views of one tensor
            return kept.setdefault(id(whole), whole)

        with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
            self._rehearse(size, learning)
        return sum(tensor.nbytes for tensor in kept.values() if not isinstance(tensor, nn.Parameter)) // 2

    def _rehearse(self, size: Sequence[int], learning: Set[nn.Parameter]) -> torch.Tensor:
        """The map of two images. Tensors on the meta device have a shape and no content, so nothing is computed."""
        device = "cpu" if self.name == TINY else "meta"
        twins: dict[int, Any] = {
            id(own): nn.Parameter(torch.zeros_like(own, device=device), own in learning) for own in self.parameters()
        }
        return deepcopy(self, twins).to(device).features(torch.zeros(2, 3, *size, device=device))


def speed_up_backbones(network: nn.Module, device: torch.device, bfloat16: bool, pixels: float) -> None:
    """The first backbone sees the job's `pixels`; a later one, such as GMIC's second, only small crops."""
    for backbone in (module for module in network.modules() if isinstance(module, Backbone)):
        backbone.speed_up(device, bfloat16, pixels)
        pixels = 0


def _tiny() -> nn.Module:
    """Small enough to train from scratch on a CPU in seconds. Its stride is 8."""
    layers: list[nn.Module] = []
    for (inputs, outputs), stride in zip(pairwise([3, 16, 32, 48, 64]), [2, 2, 2, 1], strict=True):
        # A kernel of 4 keeps each cell centred on its pixels when halving; 3 would shift it.
        layers += [
            nn.Conv2d(inputs, outputs, stride + 2, stride, 1, bias=False),
            nn.BatchNorm2d(outputs),
            nn.ReLU(inplace=True),
        ]
    return nn.Sequential(*layers)


def _timm(name: str, weights: str, stride: int) -> nn.Module:
    import timm  # slow to import, and not needed by runs on cached maps or the tiny backbone

    if not timm.is_model(name):
        raise InputError(f"'{name}' is not a timm model. `timm.list_models(pretrained=True)` lists them.")
    options: dict[str, Any] = {"num_classes": 0}
    if stride:
        with torch.device("meta"):
            strides = timm.create_model(name, features_only=True).feature_info.reduction()  # type: ignore[union-attr,operator]
        options = {"features_only": True, "out_indices": [sum(step <= stride for step in strides) - 1]}
    if weights:
        options |= {"pretrained": True, "pretrained_cfg_overlay": {"file": weights}}
    try:
        if weights:
            _require_own_weights(name, weights)
        return timm.create_model(name, **options)
    except Exception as error:
        raise InputError(
            f"{weights or name}: the backbone '{name}' cannot be built from this ({str(error)[:200]})."
        ) from None


def _require_own_weights(name: str, weights: str) -> None:
    """timm loads what fits and leaves the rest random, once a network has lost its classifier or its last stages."""
    import timm

    with torch.device("meta"):
        whole: Any = timm.create_model(name)
    state = timm.models.load_state_dict(weights)
    if convert := getattr(sys.modules[type(whole).__module__], "checkpoint_filter_fn", None):
        state = convert(state, whole)
    classifiers = whole.pretrained_cfg.get("classifier") or ()
    classifiers = (classifiers,) if isinstance(classifiers, str) else tuple(classifiers)
    needed, given = (
        {key for key in keys if not key.startswith(classifiers) and not key.endswith("num_batches_tracked")}
        for keys in (whole.state_dict(), state)
    )
    if needed != given:
        fault = f"lack {min(needed - given)}" if needed - given else f"also hold {min(given - needed)}"
        raise ValueError(f"they are another architecture's weights, and {fault}")
