"""Every row for a GPU, on phantoms and with random weights, so without a network.

Each side is a process. They compile at the same time, and are then timed one by one.
"""

import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import numpy as np
import timm
import torch
from safetensors.torch import save_file

from benchmarks import networks, release
from benchmarks.common import timed
from oncobench.config.loading import load_config
from oncobench.config.registry import MODELS
from oncobench.features import device
from oncobench.features.backbone import IMAGENET
from oncobench.features.encoders import PictureEncoder
from oncobench.plan import Plan
from oncobench.training.jobs import Train
from oncobench.training.runs import prepare_training
from oncobench.workflow.keys import Trace
from oncobench.workflow.running import run_here

BATCH, STEPS, TILES = 10, 16, (8, 256)
ROOM_TO_COMPILE_TOGETHER = 60e9
TILE_ENCODER = "resnet50"


def trainings(folder):
    """Each model's job, which is too short to be compiled."""
    cohort = {"source": "mammography-table", "phantoms": {"patients": 50}, "shards": 1}
    config = {"run": "films", "results": str(folder / "results"), "seeds": 0, "device": "cuda"}
    backbones = load_config(config | {"cohorts": {"films": cohort}}).cohorts["films"].encoders()
    weights = {name: str(folder / f"{name.partition('.')[0]}.safetensors") for name in backbones}
    plan = Plan(load_config(config | {"cohorts": {"films": cohort}, "weights": weights}))
    return plan, {job.at.name.split("/")[1]: job for job in plan.jobs if type(job) is Train}


def prepare(folder):
    networks.prepare(folder, BATCH * STEPS)
    plan, jobs = trainings(folder)
    for file in map(Path, {*plan.config.weights.values(), str(folder / f"{TILE_ENCODER}.safetensors")}):
        save_file(timm.create_model(file.stem).state_dict(), file)
    run_here([path for job in jobs.values() for path in job.inputs], plan.jobs, torch.get_num_threads())


def built_in(name, folder):
    job = trainings(folder)[1][name]
    return networks.work_of(*prepare_training(job, Trace(job))[0].build(0), STEPS)


def tile_work(encode):
    """The tiles are in memory, since reading them is the same work for every side."""
    tiles = np.random.default_rng(0).integers(256, size=(*TILES, 256, 256, 3), dtype="u1")
    return networks.Work(None, partial(encode, tiles), 0, TILES[0] * TILES[1])


def plain_tiles(folder, tuned):
    torch.backends.cudnn.benchmark = True
    weights = {"file": str(folder / f"{TILE_ENCODER}.safetensors")}
    whole = timm.create_model(TILE_ENCODER, pretrained=True, pretrained_cfg_overlay=weights)
    net = torch.nn.Sequential(*list(whole.children())[:7]).eval().to("cuda", memory_format=torch.channels_last)
    mean, deviation = (torch.tensor(values, device="cuda").view(3, 1, 1) for values in IMAGENET)

    def features(tiles):
        with torch.autocast("cuda", torch.bfloat16, enabled=tuned):
            return net((tiles.permute(0, 3, 1, 2) / 255 - mean) / deviation).float().mean((2, 3))

    forward = torch.compile(features) if tuned else features

    @torch.no_grad()
    def encode(batches):
        loader = torch.utils.data.DataLoader(batches, None, num_workers=0, pin_memory=True)
        return torch.cat([forward(tiles.to("cuda", non_blocking=True)) for tiles in loader]).cpu().numpy()

    return tile_work(encode)


def our_tiles(folder):
    weights = str(folder / f"{TILE_ENCODER}.safetensors")
    return tile_work(PictureEncoder(TILE_ENCODER, weights, device.pick_device("cuda"), 16).encode_tiles)


COMPILED = {
    "ConvNeXt, plain and compiled": partial(networks.plain, device="cuda", batch=BATCH, tuned=True),
    "ConvNeXt, oncobench": partial(networks.ours, device="cuda", batch=BATCH),
    "Tiles, plain and compiled": partial(plain_tiles, tuned=True),
}
SIDES = COMPILED | {
    "Tiles, oncobench": our_tiles,
    "Tiles, plain float32": partial(plain_tiles, tuned=False),
    "ConvNeXt, plain float32": partial(networks.plain, device="cuda", batch=2, tuned=False),
}
SIDES |= {f"{name}, uncompiled": partial(built_in, name) for name in MODELS["mammography"]}


def busy_share(run, seconds):
    """How much of a pass the GPU spends in kernels, from a profiler's trace."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as trace:
        run()
    kernels = [event for event in trace.key_averages() if not event.key.startswith("Memcpy")]
    return sum(event.self_device_time_total for event in kernels) / 1e6 / seconds


def measure(name, folder, roomy, all_warm, turn):
    device.claim_slot = lambda names, folder: 0  # the sides take turns themselves
    try:
        with nullcontext() if roomy and name in COMPILED else turn:
            started, work = time.perf_counter(), SIDES[name](folder)
            results, passes = (
                work.infer(),
                {"training": (work.train, work.trained), "inference": (work.infer, work.inferred)},
            )
            if work.train:
                work.train()
            found = {"warm-up": time.perf_counter() - started, "results": results}
            torch.cuda.empty_cache()
    finally:
        all_warm.wait()
    with turn:
        torch.cuda.reset_peak_memory_stats()
        for kind, (run, count) in passes.items():
            if run:
                run()  # takes back the memory that was given up
                seconds = timed(run)[0]
                found |= {kind: count / seconds, f"{kind} busy": busy_share(run, seconds)}
        torch.cuda.empty_cache()
    return found | {"memory": torch.cuda.max_memory_allocated() / 1e9}


def print_sides(found):
    print(f"| {torch.cuda.get_device_name()} | Training a second | Inference a second | Peak GB | Warm-up |")
    print("|---|---|---|---|---|")
    for name, own in found.items():
        rates = (
            f"{own[kind]:,.0f} ({own[f'{kind} busy']:.0%} busy)" if kind in own else ""
            for kind in ("training", "inference")
        )
        print(f"| {name} | {' | '.join(rates)} | {own['memory']:.1f} | {own['warm-up']:.0f} s |")


def print_ratios(found):
    """Returns whether all results agree with float32's."""
    print("\n| Work | Against the compiled script | Against float32 | Largest error |\n|---|---|---|---|")
    errors = []
    for work in ("ConvNeXt", "Tiles"):
        ours, compiled, exact = (
            found[f"{work}, {side}"] for side in ("oncobench", "plain and compiled", "plain float32")
        )
        errors.append(np.abs(ours["results"] - exact["results"]).max() / max(1, exact["results"].max()))
        for kind in (kind for kind in ("training", "inference") if kind in ours):
            ratios = f"{ours[kind] / compiled[kind]:.2f}× | {ours[kind] / exact[kind]:.1f}×"
            print(f"| {work}, {kind} | {ratios} | {errors[-1]:.1g} |")
    return max(errors) <= 0.02


def print_demo(folder):
    (folder / "product").mkdir()
    cpu, auto = (
        release.snakemake(folder, "product", "--config", f"device={name}", f"results={name}")
        for name in ("cpu", "auto")
    )
    print(f"\nThe demo takes {auto:.0f} s with `device: auto`, and {cpu:.0f} s with `device: cpu`.")


def main():
    """Returns whether all results agree."""
    if not torch.cuda.is_available():
        print("The rows for a GPU are skipped, since there is none.")
        return True
    context = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as scratch,
        context.Manager() as manager,
        ProcessPoolExecutor(len(SIDES), context) as pool,
    ):
        prepare(Path(scratch))
        roomy = device.memory_of(torch.device("cuda")) > ROOM_TO_COMPILE_TOGETHER
        shared = Path(scratch), roomy, manager.Barrier(len(SIDES)), manager.Lock()
        coming = {name: pool.submit(measure, name, *shared) for name in SIDES}
        found = {name: result.result() for name, result in coming.items()}
        print_sides(found)
        agree = print_ratios(found)
        print_demo(Path(scratch))
    return agree
