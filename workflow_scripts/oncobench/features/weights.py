"""Pretrained weights as local files, so that compute nodes need no network."""

from pathlib import Path

import torch
from safetensors.torch import save_file

from oncobench.errors import InputError
from oncobench.storage.files import atomic

MEDICALNET = "TencentMedicalNet/MedicalNet-Resnet18", "resnet_18_23dataset.pth"


def fetch_weights(name: str, weights: Path) -> None:
    """Fetch a network's weights from the Hugging Face hub, and store them as safetensors."""
    try:
        state = _medicalnet() if name == "medicalnet" else _timm(name)
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"The pretrained weights '{name}' could not be fetched ({cause}). Check the name and the "
            f"network, or name a local file in the config: `weights: {{{name}: FILE}}`."
        ) from None
    with atomic(weights) as scratch:
        save_file({key: value.contiguous() for key, value in state.items()}, scratch)


def _timm(name: str) -> dict[str, torch.Tensor]:
    import timm

    return dict(timm.create_model(name, pretrained=True).state_dict())


def _medicalnet() -> dict[str, torch.Tensor]:
    from huggingface_hub import hf_hub_download

    return read_medicalnet(Path(hf_hub_download(*MEDICALNET)))


def read_medicalnet(checkpoint: Path) -> dict[str, torch.Tensor]:
    """Tensors alone are read from the publisher's checkpoint; it cannot run code."""
    state = torch.load(checkpoint, map_location="cpu", weights_only=True)["state_dict"]
    return {name.removeprefix("module."): value for name, value in state.items()}
