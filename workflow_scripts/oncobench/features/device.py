"""Which device a job runs on, and in what precision."""

import ctypes
import fcntl
import os
import platform
import re
import tempfile
import time
from functools import cache
from pathlib import Path
from typing import Any

import psutil
import torch

from oncobench.config.torch_builds import BUILDS, FIRST_BEYOND_CUDA_12, HIDING, Card, suitable_build, visible_cards
from oncobench.errors import InputError
from oncobench.storage.home import cache_folder

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4
ALLOCATIONS = ["SLURM_JOB_ID", "LSB_JOBID", "PBS_JOBID"]
ALLOCATED_GPUS = ["SLURM_JOB_GPUS", "SLURM_STEP_GPUS"]


@cache
def pick_device(requested: str) -> torch.device:
    """The CPU, or a GPU that no other job of this allocation or workstation holds."""
    if requested != "cpu" and (problem := gpu_problem()):
        raise InputError(problem)
    if requested == "cuda" and not torch.cuda.is_available():
        raise InputError(
            "The config asks for `device: cuda`, but this job sees no GPU. Use `auto` or `cpu`, "
            "or run `oncobench doctor`."
        )
    if requested == "cpu" or not torch.cuda.is_available():
        _tune_cpu()
        return torch.device("cpu")
    # Whether separate allocations may share a card is the scheduler's business.
    allocation = "".join(os.getenv(name, "") for name in ALLOCATIONS)
    cards = [torch.cuda.get_device_properties(index).uuid for index in range(torch.cuda.device_count())]
    index = claim_slot([f"{allocation}-{card}" for card in cards], Path(tempfile.gettempdir()))
    torch.cuda.set_device(index)
    torch.backends.cudnn.allow_tf32 = False  # it would round what is meant to stay in float32
    # By default each node of a cluster would compile anew, and Triton would need a home folder.
    os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(cache_folder() / "oncobench" / "compiled"))
    os.environ.setdefault("TRITON_CACHE_DIR", str(cache_folder() / "oncobench" / "kernels"))
    return torch.device("cuda", index)


def gpu_problem() -> str:
    """Why torch cannot use a GPU that is there or was allocated, and the remedy. Nothing if it can, or none is."""
    cards, hidden = visible_cards(), os.getenv("CUDA_VISIBLE_DEVICES") in HIDING
    if torch.cuda.is_available():
        oldest = min(int(re.sub(r"\D", "", name)) for name in torch.cuda.get_arch_list()) / 10
        usable = all(oldest <= card.capability and _is_known(card) for card in cards)
    else:
        usable = hidden or not (cards or any(map(os.getenv, ALLOCATED_GPUS)))
    if usable:
        return ""
    build = suitable_build(cards) if cards else "cu126"
    which = f"{cards[0].name} with driver {cards[0].driver}" if cards else "GPU that was allocated"
    return (
        f"torch {torch.__version__} cannot use the {which}. Install the build for {BUILDS[build]} with "
        f"`make install TORCH={build}`, or under conda set `torch_build: {build}`. If you have that build, ask for "
        "the driver to be checked. To do without the GPU, set `device: cpu`, or `--device cpu` for `predict`."
    )


def _is_known(card: Card) -> bool:
    return card.capability < FIRST_BEYOND_CUDA_12 or not str(torch.version.cuda).startswith("12.6")


def claim_slot(names: list[str], folder: Path) -> int:
    """Wait for a free slot and hold it until this process ends, however it ends."""
    locks = [
        os.open(folder / f"oncobench-{os.getuid()}-gpu-{name.replace('/', '-')}.lock", os.O_CREAT | os.O_RDWR, 0o600)
        for name in names
    ]
    while True:
        for index, lock in enumerate(locks):
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            return index
        time.sleep(0.5)


def _tune_cpu() -> None:
    torch.set_flush_denormal(True)
    if platform.libc_ver()[0] == "glibc":
        # By default each large activation is mapped and faulted in anew: a third of a forward pass.
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)


def has_fast_bfloat16(device: torch.device) -> bool:
    """Whether the hardware computes in bfloat16, rather than emulating it."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def memory_of(device: torch.device) -> int:
    """In bytes."""
    return int(torch.cuda.mem_get_info(device)[1] if device.type == "cuda" else psutil.virtual_memory().total)


def describe(device: torch.device) -> str:
    """The device's name, for the record."""
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"CPU ({platform.machine()}, threads: {torch.get_num_threads()})"


def constant(values: Any, like: torch.Tensor) -> torch.Tensor:
    """`like.new_tensor(values)`, but without waiting until a GPU has finished all its work."""
    return torch.tensor(values, dtype=like.dtype).to(like.device, non_blocking=True)
