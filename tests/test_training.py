import copy
import os
import signal
import subprocess
import sys
import time

import pytest
import torch
from torch import nn

from oncobench.errors import CollapseError, InputError
from oncobench.features.device import pick_device
from oncobench.mammography.base import MammographyModel
from oncobench.storage.files import read_json, write_json
from oncobench.storage.tables import read_csv
from oncobench.training.model import Group, Phase
from oncobench.training.networks import load_model
from oncobench.training.optimisers import Optimiser
from tests.commands import ROOT

SHORT = {"schedule": 0.15}


@pytest.mark.parametrize(
    ("kind", "reference", "options"),
    [("adam", torch.optim.Adam, {}), ("adamw", torch.optim.AdamW, {}), ("sgd", torch.optim.SGD, {"momentum": 0.9})],
)
def test_updates_equal_torch_optim(kind, reference, options):
    torch.manual_seed(0)
    ours = nn.Sequential(nn.Conv2d(3, 4, 3), nn.Tanh(), nn.Conv2d(4, 2, 1)).to(memory_format=torch.channels_last)
    theirs = copy.deepcopy(ours)
    phase, saved = Phase("p", 1, [Group([ours], 0.01, 0.05)], None, 1, optimiser=kind), None
    expected = reference(theirs.parameters(), 0.01, weight_decay=0.05, **options)
    for images in torch.randn(6, 2, 3, 5, 5):
        optimiser = Optimiser(phase, saved)
        for network in (ours, theirs):
            network(images).square().mean().backward()
        optimiser.step([0.01])
        expected.step()
        expected.zero_grad()
        saved = optimiser.state_dict()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_the_same_seed_gives_the_same_predictions_and_another_does_not(few_phantoms):
    first, again, other = (
        few_phantoms.predict(few_phantoms.train("protopnet", name, seed, **SHORT))
        for name, seed in (("a", 8), ("b", 8), ("c", 9))
    )
    assert first.equals(again)
    assert not first.probability.equals(other.probability)


def test_a_killed_run_resumes_to_the_same_predictions(few_phantoms):
    script = f"""
import logging, pathlib, sys
from oncobench.training import loop
from tests.stages import MammographyCohort
loop.SECONDS_BETWEEN_CHECKPOINTS = loop.WORK_PER_CHECKPOINT = 0
logging.basicConfig(level=logging.INFO, stream=sys.stdout)
MammographyCohort({str(few_phantoms.folder)!r}, {str(few_phantoms.path)!r}).train("protopnet", "killed", rounds=2)
"""
    command = [sys.executable, "-u", "-c", script]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as process:
        next(line for line in process.stdout if "epoch 16 of" in line)
        os.kill(process.pid, signal.SIGKILL)
    killed = few_phantoms.job("protopnet", "killed", rounds=2).trained.parent
    assert not (killed / "model").exists()
    resumed = subprocess.check_output(command, cwd=ROOT, text=True)
    assert "resumes after epoch 1" in resumed and "epoch 13 of" not in resumed
    assert few_phantoms.predict(killed).equals(
        few_phantoms.predict(few_phantoms.train("protopnet", "unbroken", rounds=2))
    )


def test_finished_work_is_reused_or_set_aside_but_never_overwritten(few_phantoms):
    run = few_phantoms.train("convnext", "kept", **SHORT)
    weights = run / "model/fold0.safetensors"
    original, written = weights.read_bytes(), weights.stat().st_mtime_ns
    few_phantoms.train("convnext", "kept", **SHORT)
    assert weights.stat().st_mtime_ns == written
    write_json("another fingerprint", run / "unfinished/.key.json")
    (run / "unfinished/.fold0.checkpoint").write_text("would not load")
    few_phantoms.train("convnext", "kept", rate=0.01, **SHORT)
    assert weights.read_bytes() != original
    assert [file.read_bytes() for file in run.glob("superseded/*-model/fold0.safetensors")] == [original]
    assert len(list(run.glob("superseded/*-unfinished/.fold0.checkpoint"))) == 1


def test_the_kept_epoch_is_the_best_on_validation(few_phantoms):
    from sklearn.metrics import roc_auc_score

    run = few_phantoms.train("gmic", "selected", schedule=0.5)
    few_phantoms.predict(run)
    history, validation = read_csv(run / "history.csv"), read_csv(run / "validation.csv")
    assert history.validation_auc[history.selected == 1].tolist() == [history.validation_auc.max()]
    assert roc_auc_score(validation.label, validation.probability) == pytest.approx(history.validation_auc.max())


@pytest.mark.parametrize(
    ("model", "params", "cause"),
    [("convnext", {"rate": 1e30}, "loss is not finite"), ("pipnet", {"shrinkage": 50}, "every class weight is zero")],
)
def test_collapse_stops_with_the_cause(few_phantoms, model, params, cause):
    with pytest.raises(CollapseError, match=f"collapsed: .*{cause}"):
        few_phantoms.train(model, f"collapsed-{model}", **SHORT, **params)


def test_prototypes_on_one_patch_are_caught(few_phantoms):
    model, data = few_phantoms.build("protopnet")
    model.prototypes.data[:] = 0.5
    with pytest.raises(CollapseError, match="one patch"):
        model.eval().project(data, distinct=False)


def test_a_newer_format_is_refused(few_phantoms):
    folder = few_phantoms.train("convnext", "newer", **SHORT) / "model"
    write_json(read_json(folder / "model.json") | {"format": 99}, folder / "model.json")
    with pytest.raises(InputError, match="format 99"):
        load_model(folder, 0, MammographyModel)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_cuda_without_a_gpu_fails():
    with pytest.raises(InputError, match="sees no GPU"):
        pick_device("cuda")


def test_concurrent_jobs_never_share_a_slot(tmp_path):
    script = (
        "import pathlib, sys; from oncobench.features.device import claim_slot; print(claim_slot(['0', '1'], "
        f"pathlib.Path({str(tmp_path)!r})), flush=True); sys.stdin.read()"
    )

    def start():
        return subprocess.Popen(
            [sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    with start() as first, start() as second:
        slots = [int(job.stdout.readline()) for job in (first, second)]
        assert sorted(slots) == [0, 1]
        with start() as third:
            time.sleep(1)
            second.kill()
            assert int(third.stdout.readline()) == slots[1]
