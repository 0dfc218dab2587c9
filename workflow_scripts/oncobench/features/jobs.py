"""Fetching pretrained weights."""

from dataclasses import dataclass
from pathlib import Path

from oncobench.errors import InputError
from oncobench.workflow.job import Job, Output, Stage, UserFile
from oncobench.workflow.keys import Trace

HUB = "hf-hub:"  # how the name of a network on the Hugging Face hub begins
Weights = Path | UserFile | None  # fetched, given in the config, or not needed


@dataclass(frozen=True)
class FetchWeights(Job):
    """Local, because compute nodes are often offline."""

    stage = Stage("", 1, environment="torch", local=True)
    name: str

    weights = Output("weights/{job}.safetensors")

    def run(self, trace: Trace) -> None:
        from oncobench.features.weights import fetch_weights

        fetch_weights(self.name, self.weights)


def weights_path(weights: Weights) -> str:
    """The file to load, or "" for none."""
    if isinstance(weights, UserFile) and not Path(weights.path).is_file():
        raise InputError(f"{weights.path}: this file of weights does not exist. Check the config's key `weights`.")
    return weights.path if isinstance(weights, UserFile) else str(weights or "")
