"""MedicalNet's 3D ResNet-18 (Chen et al. 2019), with the parameter-free shortcuts of its checkpoint."""

from pathlib import Path

from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F

from oncobench.errors import InputError
from oncobench.features.precision import keep_first_layers_exact
from oncobench.features.weights import read_medicalnet


class Block(nn.Module):
    """Two convolutions and a shortcut, which pads the added channels with zeros."""

    def __init__(self, inputs: int, outputs: int, stride: int, dilation: int) -> None:
        super().__init__()
        self.stride, self.added = stride, outputs - inputs
        self.conv1, self.bn1 = (
            nn.Conv3d(inputs, outputs, 3, stride, dilation, dilation, bias=False),
            nn.BatchNorm3d(outputs),
        )
        self.conv2, self.bn2 = (
            nn.Conv3d(outputs, outputs, 3, 1, dilation, dilation, bias=False),
            nn.BatchNorm3d(outputs),
        )

    def forward(self, volumes: Tensor) -> Tensor:
        shortcut = F.pad(volumes[..., :: self.stride, :: self.stride, :: self.stride], [0] * 7 + [self.added])
        return F.relu(self.bn2(self.conv2(F.relu(self.bn1(self.conv1(volumes))))) + shortcut)


class MedicalNet(nn.Module):
    """From a volume to a vector of 512."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv3d(1, 64, 7, 2, 3, bias=False), nn.BatchNorm3d(64)
        stages = [(64, 64, 1, 1), (64, 128, 2, 1), (128, 256, 1, 2), (256, 512, 1, 4)]
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            nn.Sequential(Block(inputs, outputs, stride, dilation), Block(outputs, outputs, 1, dilation))
            for inputs, outputs, stride, dilation in stages
        )
        keep_first_layers_exact(self)

    def forward(self, volumes: Tensor) -> Tensor:
        stem = F.max_pool3d(F.relu(self.bn1(self.conv1(volumes))), 3, 2, 1)
        features: Tensor = self.layer4(self.layer3(self.layer2(self.layer1(stem))))
        return features.mean((2, 3, 4))


def load_medicalnet(weights: Path) -> MedicalNet:
    """Every tensor must be in the file: a partial load would leave some layers random."""
    network = MedicalNet()
    try:
        state = load_file(weights) if weights.suffix == ".safetensors" else read_medicalnet(weights)
        missing = network.load_state_dict(state, strict=False).missing_keys
    except Exception as error:
        raise InputError(f"{weights}: this is not a MedicalNet ResNet-18 checkpoint ({str(error)[:200]}).") from None
    if missing:
        raise InputError(f"{weights}: this is not a MedicalNet ResNet-18 checkpoint; it lacks {missing[0]}.")
    return network.eval()
