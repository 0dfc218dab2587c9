"""Tile features from users' files and from slides, and attention over them."""

import json
import os

import h5py
import numpy as np
import pandas as pd
import pytest
import timm
import torch
from safetensors.torch import save_file

from oncobench.commands.predict import predict
from oncobench.errors import InputError
from oncobench.features.encoders import PictureEncoder, VolumeEncoder
from oncobench.features.hub import store_from_hub
from oncobench.imaging.slide import Slide
from oncobench.kidney.tile_files import read_tiles
from oncobench.storage.tables import read_csv
from oncobench.tasks.base import task_named
from oncobench.training.runs import prepare_training
from oncobench.workflow.keys import Trace
from tests.bags import PLANTED_SHARE, write_bags
from tests.stages import KidneyCohort

TILES = np.random.default_rng(0).normal(size=(7, 5)).astype(np.float16)
CORNERS = np.arange(14).reshape(7, 2)


def save_h5(path, **arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)


WRITERS = {
    "clam.h5": lambda path: save_h5(path, features=TILES.astype("f4"), coords=CORNERS, annots=np.zeros(7)),
    "stamp.H5": lambda path: save_h5(path, feats=TILES, coords=CORNERS * 1.0),
    "tensor.pt": lambda path: torch.save(torch.tensor(TILES)[None], path),
    "array.pt": lambda path: torch.save(TILES, path),
    "both.pt": lambda path: torch.save({"features": torch.tensor(TILES), "coords": CORNERS}, path),
    "plain.npy": lambda path: np.save(path, TILES),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_usual_layout_gives_the_same_tiles(tmp_path, name):
    WRITERS[name](tmp_path / name)
    tiles = read_tiles(tmp_path / name)
    assert tiles.features.dtype == np.float32 and (tiles.features == TILES).all()
    assert (tiles.corners == CORNERS).all() if name[:4] in ("clam", "stam", "both") else np.isnan(tiles.corners).all()


def test_a_pickle_with_code_is_refused_unread(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"features": MakesAFolder()}, tmp_path / "odd.pt")
    with pytest.raises(InputError, match="odd.pt.*more than arrays"):
        read_tiles(tmp_path / "odd.pt")
    assert not (tmp_path / "ran").exists()


def small_cohort(folder, **odd_one):
    write_bags(folder, 30, sizes=(100, 200))
    save_h5(folder / "p0003.h5", **odd_one)
    return KidneyCohort(folder, folder / "p.csv", scans="scans.csv")


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"features": np.full((9, 32), np.nan)}, "not finite"),
        ({"features": np.ones((9, 31))}, "differ in kind or length"),
        ({"features": np.ones((9, 32)), "coords": CORNERS}, "9 tiles, but coordinates"),
        ({"a": np.ones((9, 32)), "b": np.ones(3)}, "named 'features'"),
        ({"features": np.ones((9, 4, 8))}, "has the shape"),
    ],
)
def test_a_faulty_file_is_named(tmp_path, arrays, cause):
    with pytest.raises(InputError, match=f"p0003.h5.*{cause}"):
        small_cohort(tmp_path, **arrays).make("features")


def test_an_empty_bag_is_a_missing_scan_and_the_others_are_averaged(tmp_path):
    cohort = small_cohort(tmp_path, features=np.empty((0, 32)))
    assert "p0003" in read_csv(cohort.audit).query("summary.str.contains('no tiles')").detail.item()
    cohort.make("features")
    (vectors,) = cohort.results.glob("stores/*/*/vectors-*/shard0/vectors.npy")
    assert np.load(vectors)[:32] == pytest.approx(read_tiles(tmp_path / "p0000.h5").features.mean(0), abs=1e-6)
    assert len(np.load(vectors)) == 29 * 32


@pytest.fixture(scope="module")
def bags(tmp_path_factory):
    return write_bags(tmp_path_factory.mktemp("bags"), 300)


def lead(cohort, run):
    task, found = task_named(cohort.keys["task"]), cohort.predict(run)
    return task.ranks(task.targets(found), found.probability.to_numpy())


@pytest.mark.parametrize("task", ["binary", "survival"])
def test_attention_finds_the_planted_tiles_that_the_mean_hides(bags, task):
    keys = {"scans": "scans.csv", "task": task, "test_share": 0.3, "params": {"schedule": 1}}
    cohort = KidneyCohort(bags.parent / task, bags, **keys)
    run = cohort.train("attention-mil")
    assert lead(cohort, run) > 0.9 and lead(cohort, cohort.train("stacked")) < 0.7
    tiles = cohort.output(run, "attention.csv")
    patients = tiles.groupby("patient_id")
    assert patients.attention.sum().tolist() == pytest.approx([1] * patients.ngroups, abs=1e-4)
    assert (tiles.x == tiles.tile // 70 * 256).all()
    planted = tiles.tile < (PLANTED_SHARE * patients.tile.transform("size")).round()
    # One outcome can be told by the absence of what marks the other, so attention need find only that.
    worse = tiles.patient_id.map(read_csv(bags).set_index("patient_id").label)
    assert planted[patients.attention.rank(ascending=False) <= 5].groupby(worse).mean().max() > 0.8
    probes = read_csv(run / "faithfulness.csv")
    assert probes.deletion.mean() > max(0.1, 10 * abs(probes.random_deletion.mean()))


def test_attention_feeds_stacking_and_fusion_with_scores_that_it_has_not_trained_on(bags):
    keys = {
        "scans": "scans.csv",
        "predictors": ["noise"],
        "task": "binary",
        "test_share": 0.3,
        "params": {"schedule": 0.7},
    }
    cohort = KidneyCohort(bags.parent / "fused", bags, **keys, selection="mean")
    assert lead(cohort, cohort.train("stacked", attention="wsi")) > 0.9
    assert lead(cohort, run := cohort.train("early-mean", attention="wsi", schedule=0.1)) > 0.8
    assert set(cohort.output(run, "contributions.csv").term) == {"baseline", "noise", "wsi"}
    stage = cohort.plans[run]
    (job,) = (job for job in stage.jobs if job.rule == "train_attention")
    model, data = prepare_training(job, Trace(job))[0].build(0)
    for member, phase in enumerate(model.phases(data)):
        drawn = phase.draw(data.train.labels, np.random.default_rng(0))
        assert set(data.train.targets["held_out_by"][drawn]) == {0, 1, 2} - {member}


def test_a_patients_slides_form_one_bag_for_new_patients_too(tmp_path):
    cohort = small_cohort(tmp_path, features=np.ones((9, 32)))
    model, whole = cohort.train("attention-mil", schedule=0.02) / "model", read_tiles(tmp_path / "p0000.h5").features
    (new := tmp_path / "new").mkdir()
    for name, features in {"a": whole, "b": whole[:40], "c": whole[40:]}.items():
        np.save(new / f"{name}.npy", features)
    (new / "p.csv").write_text("patient_id\nwhole\nhalved\nunscanned")
    (new / "scans.csv").write_text("patient_id,modality,path\nwhole,wsi,a.npy\nhalved,wsi,b.npy\nhalved,wsi,c.npy")
    predict(model, [new / "p.csv"], new / "scores.csv", None, None, "", "cpu")
    found, tiles = read_csv(new / "scores.csv").probability, read_csv(new / "scores-explanations/attention.csv")
    assert found[0] == pytest.approx(found[1]) and pd.isna(found[2])
    assert tiles.groupby("scan").tile.max().tolist() == [39, len(whole) - 41, len(whole) - 1]
    assert sorted(file.name for file in (new / "scores-explanations").glob("*.jpg")) == ["1.jpg", "2.jpg"]


@pytest.fixture(scope="module")
def transformer(tmp_path_factory):
    """A hub's repository, with a normalisation and a size of its own."""
    folder, arguments = tmp_path_factory.mktemp("hub"), {"img_size": 32, "depth": 1, "init_values": 0.5}
    network = timm.create_model("vit_tiny_patch16_224", num_classes=0, **arguments).eval()
    save_file(network.state_dict(), folder / "model.safetensors")
    published = {"mean": [0.7, 0.6, 0.7], "std": [0.2, 0.25, 0.2], "input_size": [3, 32, 32], "num_classes": 0}
    described = {"architecture": "vit_tiny_patch16_224", "num_classes": 0, "pretrained_cfg": published}
    (folder / "config.json").write_text(json.dumps(described | {"model_args": {"img_size": 32, "depth": 1}}))
    return network, folder / "model.safetensors"


def test_a_transformer_gets_its_own_normalisation_size_and_options(transformer, tmp_path):
    (network, given), stored, cpu = transformer, tmp_path / "stored.safetensors", torch.device("cpu")
    with pytest.raises(InputError, match="extraction.options"):
        store_from_hub("hf-hub:lab/model", str(given), {}, stored)
    store_from_hub("hf-hub:lab/model", str(given), {"init_values": 0.5}, stored)
    encoder, pictures = PictureEncoder("hf-hub:lab/model", str(stored), cpu), torch.rand(3, 3, 32, 32)
    encoder.backbone.in_bfloat16 = False
    mean, deviation = (torch.tensor(values)[:, None, None] for values in ([0.7, 0.6, 0.7], [0.2, 0.25, 0.2]))
    assert encoder([pictures]) == pytest.approx(network((pictures - mean) / deviation).detach().numpy(), abs=1e-4)
    assert encoder([torch.rand(2, 3, 50, 50)]).shape == (2, 192)
    volume = np.random.default_rng(0).normal(size=(9, 20, 20)).astype(np.float32)
    assert VolumeEncoder("hf-hub:lab/model", str(stored), (8, 48, 48), cpu)(volume).shape == (192,)


def test_a_real_slide_goes_through_a_transformer_to_attention_on_its_tissue(real_data, transformer, tmp_path):
    slide, name = real_data / "slides/cmu-1-small-region.svs", "hf-hub:lab/model"
    table = pd.DataFrame({"patient_id": range(5), "label": [0, 1, 1, 0, 1], "split": ["train"] * 2 + ["test"] * 3})
    table.to_csv(tmp_path / "p.csv")
    table[["patient_id"]].assign(modality="wsi", path=slide).to_csv(tmp_path / "scans.csv")
    keys = {"scans": "scans.csv", "protocol": "published", "validation_share": 0}
    with pytest.raises(InputError, match="'no_such_transformer' could not be fetched.*Check the name"):
        KidneyCohort(tmp_path, tmp_path / "p.csv", **keys, extraction={"slide_encoder": "no_such_transformer"}).make(
            "features"
        )
    assert not list(tmp_path.rglob("tiles"))
    extraction = {"slide_encoder": name, "tile_pixels": 48, "options": {"init_values": 0.5}}
    cohort = KidneyCohort(
        tmp_path, tmp_path / "p.csv", {"weights": {name: str(transformer[1])}}, **keys, extraction=extraction
    )
    run = cohort.train("attention-mil", schedule=0.01)
    tiles, opened = cohort.output(run, "attention.csv").query("patient_id == '2'"), Slide(slide)
    x, y = ((tiles[axis] + 128) // opened.shrink for axis in "xy")
    assert len(tiles) > 20 and opened.tissue[y.astype(int), x.astype(int)].mean() > 0.85
    assert (run / "maps/3.jpg").exists()
