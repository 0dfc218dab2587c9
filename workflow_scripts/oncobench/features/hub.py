"""Networks named `hf-hub:OWNER/NAME`, as pathology foundation models come.

timm knows such a network only by the `config.json` in its repository. That goes into the stored weights' metadata,
so that compute nodes and model folders need nothing else.
"""

import json
from pathlib import Path
from typing import Any

import timm
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from timm.models._hub import load_model_config_from_hf, load_model_config_from_path
from torch import nn

from oncobench.errors import InputError
from oncobench.features.jobs import HUB
from oncobench.storage.files import Json, atomic

KEPT = ("mean", "std", "input_size", "fixed_input_size")


def store_from_hub(name: str, given: str, options: Json, weights: Path) -> None:
    """`given` is a local copy of its weights, with `config.json` beside it. `options` go to timm's `create_model`."""
    try:
        if given:
            published, architecture, arguments = load_model_config_from_path(Path(given).parent)
        else:
            published, architecture, arguments = load_model_config_from_hf(name.removeprefix(HUB))
        described = {"model_name": architecture, **arguments, **options}
        source = published | ({"file": given, "source": "file"} if given else {})
        network = _create(described | {"pretrained_cfg": source, "pretrained": True})
    except Exception as error:
        cause = str(error).strip().partition("\n")[0][:300]
        raise InputError(
            f"{given or name}: the encoder '{name}' could not be loaded ({cause}). Check the name. If the model is "
            "gated, accept its terms on its page and run `hf auth login`. If that page passes more arguments to timm, "
            f"give them under `extraction.options`. Offline, write `weights: {{'{name}': FILE}}`, and keep the "
            "model's config.json beside that file."
        ) from None
    described["pretrained_cfg"] = {key: value for key, value in published.items() if key in KEPT}
    with atomic(weights) as scratch:
        state = {key: value.contiguous() for key, value in network.state_dict().items()}
        save_file(state, scratch, {"network": json.dumps(described)})


def load_from_hub(weights: str) -> nn.Module:
    """What `store_from_hub` stored. A model folder may come from anyone, so it cannot make timm read anything else."""
    with safe_open(weights, "pt") as file:
        described = json.loads(file.metadata()["network"])
    if not timm.is_model(described["model_name"]):
        raise InputError(f"{weights}: '{described['model_name']}' is not a timm model.")
    network = _create(described | {"pretrained": False, "checkpoint_path": None})
    network.load_state_dict(load_file(weights))
    return network


def _create(described: Json) -> nn.Module:
    layers: dict[str, Any] = vars(nn) | vars(timm.layers)
    named = {key: layers.get(str(value), value) for key, value in described.items() if key.endswith("_layer")}
    arguments: Json = {**described, **named, "num_classes": 0}
    network: nn.Module = timm.create_model(**arguments)
    return network
