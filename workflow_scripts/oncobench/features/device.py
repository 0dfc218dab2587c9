"""Which device a job runs on, and in what precision."""

import ctypes
import fcntl
import os
import platform
import tempfile
import time
from functools import cache
from pathlib import Path

import psutil
import torch

from oncobench.errors import InputError

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4


@cache
def pick_device(requested: str) -> torch.device:
    """The CPU, or a GPU that no other local job holds."""
    if requested == "cuda" and not torch.cuda.is_available():
        raise InputError(
            "The config asks for `device: cuda`, but this job sees no GPU. Use `auto` or `cpu`, "
            "or run `oncobench doctor`."
        )
    if requested == "cpu" or not torch.cuda.is_available():
        _tune_cpu()
        return torch.device("cpu")
    # A scheduler hands out GPUs itself. Local jobs would otherwise all pile on to the first.
    scheduled = {"SLURM_JOB_ID", "LSB_JOBID", "PBS_JOBID"} & set(os.environ)
    count = torch.cuda.device_count()
    names = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(count)))).split(",")[:count]
    index = 0 if scheduled else claim_slot(names, Path(tempfile.gettempdir()))
    torch.cuda.set_device(index)
    torch.backends.cudnn.benchmark = True
    return torch.device("cuda", index)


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
