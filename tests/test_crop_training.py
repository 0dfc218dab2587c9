"""Films in their true shape, crops of them, and the models that learn from those."""

import cv2
import numpy as np
import pandas as pd
import pytest
import timm
import torch
from safetensors.torch import save_file
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from oncobench.commands.predict import predict
from oncobench.errors import InputError
from oncobench.features.backbone import Backbone
from oncobench.imaging.geometry import cut, patch_boxes
from oncobench.mammography.base import MammographyModel
from oncobench.mammography.cells import Cells
from oncobench.mammography.crops import Crops, lesion_cells
from oncobench.mammography.preprocess import prepare_image
from oncobench.mammography.samples import Mammograms
from oncobench.mammography.store import ImageStore
from oncobench.storage.tables import BOX, read_csv
from oncobench.tasks.calibration import calibrate
from oncobench.training.networks import load_model
from oncobench.workflow.running import run_here
from tests.commands import ROOT
from tests.stages import MammographyCohort

SHORT = {"schedule": 0.3}


def film_with_a_disc(rng):
    film, reach = np.zeros((400, 300), np.uint8), rng.integers([90, 120], [280, 195]).tolist()
    cv2.ellipse(film, (0, 200), reach, 0, 0, 360, 90, -1)
    disc = cv2.circle(np.zeros_like(film), (40, 200), 24, 255, -1)
    return np.maximum(film, disc), disc


@pytest.mark.parametrize("squash", [1, 1.68])
def test_a_round_lesion_stays_round_and_inside_its_box_and_mask(tmp_path, squash):
    rng, rows = np.random.default_rng(0), []
    for number in range(8):
        for name, pixels in zip(("film", "mask"), film_with_a_disc(rng), strict=True):
            stored = cv2.resize(pixels[:, :: (-1) ** number], None, fx=squash, fy=1, interpolation=cv2.INTER_NEAREST)
            cv2.imwrite(str(tmp_path / f"{name}{number}.png"), stored)
        rows.append(
            {"path": f"film{number}.png", "mask": f"mask{number}.png", "patient_id": number, "label": number % 2}
        )
    pd.DataFrame(rows).to_csv(tmp_path / "t.csv")
    cohort = MammographyCohort(tmp_path, tmp_path / "t.csv", pixel_aspect=squash, image_size=[256, 128])
    job = cohort.job("cropnet")
    run_here([job.model_inputs.store.inspected], cohort.plans[job.trained.parent].jobs)
    store = ImageStore(job.model_inputs.store)
    for lesion in store.boxed.itertuples():
        x, y, width, height = cv2.boundingRect((store[lesion.sample_id] > 170).view(np.uint8))
        assert abs(width - height) <= 2 and 20 <= height <= 32
        assert store.boxes(lesion.sample_id)[0] == pytest.approx([x, y, x + width, y + height], abs=1)
        original = [getattr(lesion, f"original_{edge}") for edge in BOX]
        assert store.in_original(lesion.sample_id, store.boxes(lesion.sample_id))[0] == pytest.approx(original, abs=3)


def test_a_small_breast_is_not_enlarged(tmp_path):
    areas = []
    for reach in ((90, 120), (180, 190)):
        film = cv2.ellipse(np.zeros((400, 300), np.uint8), (0, 200), reach, 0, 0, 360, 90, -1)
        cv2.imwrite(str(tmp_path / "film.png"), cv2.circle(film, (40, 200), 24, 255, -1))
        areas.append((prepare_image(tmp_path / "film.png", (256, 128), 1)[0] > 170).sum())
    assert areas == pytest.approx([np.pi * (24 * 256 / 400) ** 2] * 2, rel=0.06)


def test_boxes_follow_crops_and_mark_the_lesions_cells():
    image = cv2.ellipse(np.full((200, 160), 40, np.uint8), (70, 90), (16, 8), 0, 0, 360, 255, -1)
    films = Mammograms(["a"], lambda _: image, torch.device("cpu"), labels=np.ones(1, int))
    box = torch.tensor([[[54.0, 82, 87, 99]]])
    films.annotations = {"boxes": box, "box_kinds": torch.zeros(1, 1), "outlined": torch.ones(1, dtype=bool)}
    torch.manual_seed(0)
    crops = Crops(films, 96, 100)
    batch = next(crops.batches([np.arange(100)], True))
    bright = batch["image"][:, 0] > 0.5
    for marked, found in zip(bright[crops.labels == 1], batch["boxes"][crops.labels == 1, 0], strict=True):
        x, y, width, height = cv2.boundingRect(marked.numpy().view(np.uint8))
        assert found.tolist() == pytest.approx([x, y, x + width, y + height], abs=1.6)
    cells = Cells(torch.zeros(100, 144, 1), torch.arange(144).expand(100, -1), (12, 12), (96, 96))
    weights, normal = lesion_cells(cells, batch)
    on_lesion = bright[:, 4::8, 4::8].flatten(1)
    assert not (normal & on_lesion).any() and normal.float().mean() > 0.8
    assert (weights[:60, 0] * on_lesion[:60]).sum(1).mean() > 0.8
    assert not torch.equal(batch["image"], next(crops.batches([np.arange(100)], True))["image"])


def test_a_users_model_learns_from_crops_even_in_a_frozen_cohort(phantoms, tmp_path):
    cohort = phantoms.edited(tmp_path, lambda table: table, finetune=False)
    predictions = cohort.predict(cohort.train(ROOT / "examples/my_crop_model.py"))
    assert roc_auc_score(predictions.label, predictions.probability) > 0.85


@pytest.mark.parametrize("name", ["convnext_atto", "resnet18", "efficientnet_b0", "densenet121"])
def test_a_backbone_divides_at_its_strides(name):
    features, stages = torch.zeros(1, 3, 96, 64), Backbone(name, stride=32).divided()
    for (stage, channels), stride in zip(stages, (8, 16, 32), strict=True):
        features = stage(features)
        assert features.shape == (1, channels, 96 // stride, 64 // stride)


def test_a_pretrained_backbone_stays_as_it_is_and_cached_cells_equal_fresh_ones(few_phantoms, tmp_path):
    weights = timm.create_model("convnext_atto").state_dict()
    save_file(weights, tmp_path / "weights.safetensors")
    top = {"weights": {"convnext_atto": str(tmp_path / "weights.safetensors")}}
    params = {"backbone": "convnext_atto", "crop_size": 32, "crops_per_batch": 2, "schedule": 0.02}
    run = few_phantoms.train("cropnet", "pretrained", top=top, **params)
    model, data = load_model(run / "model", 0, MammographyModel), few_phantoms.build("cropnet", top=top, **params)[1]
    original = weights["stages.2.blocks.0.mlp.fc1.weight"]
    assert torch.equal(model.encoder.kept[1][0].blocks[0].mlp.fc1.weight, original)
    assert not torch.equal(model.encoder.tuned[0].blocks[0].mlp.fc1.weight, original)
    batch = next(data.train.in_order(np.arange(5)))
    fresh = model(batch).logits
    model.phases(data)
    for _ in range(2):
        torch.testing.assert_close(model(batch).logits, fresh)
    assert len(model.encoder.cache.known) == 5


def test_each_prototype_is_a_training_patch_of_its_name(few_phantoms):
    model = load_model(few_phantoms.train("lexiconnet", **SHORT) / "model", 0, MammographyModel)
    films = few_phantoms.build("lexiconnet", **SHORT)[1].train
    assert len(set(model.names())) > 3
    for prototype, (name, row) in enumerate(zip(model.names(), model.source_rows.tolist(), strict=True)):
        batch, centre = next(films.in_order(np.array([row]))), model.source_centres[prototype]
        cells = model.smoothed(model.describe(batch))
        (vector,) = cells.vectors[0, (cells.centres()[0] == centre).all(-1)] * model.emphasis
        torch.testing.assert_close(vector, model.prototypes[prototype].data, atol=1e-3, rtol=0)
        patch = cut(films.image(row), patch_boxes(centre.numpy(), (192, 96)))
        assert (model.pictures[prototype].numpy() == patch).all()
        in_box = (batch["boxes"][0, 0, :2] - 4 <= centre).all() and (centre <= batch["boxes"][0, 0, 2:] + 4).all()
        if name == "normal tissue":
            assert patch.all() and not in_box
        else:
            kind = model.context["kinds"][batch["box_kinds"][0, 0]]
            assert in_box and name == f"{['benign', 'malignant'][kind['label']]} {kind['category']}"
    output = model(next(films.in_order()))
    assert ((output.scores != 0).sum(1) <= 10).all()


def test_calibration_is_platts_and_never_reverses_a_ranking():
    rng = np.random.default_rng(0)
    evidence = rng.normal(0, 3, 5000)
    labels = (rng.random(5000) < expit(0.4 * evidence - 1)).astype(int)
    platt = LogisticRegression(C=np.inf).fit(evidence[:, None], labels)
    assert calibrate(evidence, labels, 0.5) == pytest.approx(
        (*platt.coef_[0], *platt.intercept_, labels.mean()), abs=0.01
    )
    assert calibrate(-evidence[:20], labels[:20], 0.5)[0] > 0
    assert calibrate(evidence[:3], np.zeros(3), 0.2) == pytest.approx((1, logit(0.2), 0.2))


@pytest.fixture(scope="module")
def by_breast(few_phantoms):
    return few_phantoms.train("lexiconnet", "by-breast", views="breast", **SHORT)


def test_views_are_judged_together_and_a_table_scores_as_the_test_set_does(few_phantoms, by_breast, tmp_path):
    tested = few_phantoms.predict(by_breast).set_index("sample_id")
    assert (tested.groupby("patient_id").breast_probability.nunique() == 1).all()
    breasts = tested.assign(odds=logit(tested.probability)).groupby("patient_id")
    assert np.corrcoef(breasts.odds.sum(), logit(breasts.breast_probability.first()))[0, 1] == pytest.approx(1)
    table = read_csv(few_phantoms.path).query("path in @tested.index")[["path", "patient_id", "side"]][:-1]
    table = table.assign(sample_id=table.path, path=f"{few_phantoms.path.parent}/" + table.path)
    table.rename(columns={"side": "Laterality"}).to_csv(tmp_path / "new.csv", sep=";", index=False)
    predict(by_breast / "model", [tmp_path / "new.csv"], tmp_path / "scores.csv", None, None, "", "cpu")
    found = read_csv(tmp_path / "scores.csv").set_index("sample_id")
    assert found.probability.tolist() == pytest.approx(tested.probability[found.index].tolist(), abs=1e-5)
    paired, alone = found.breast_probability[:-1], found.breast_probability.iloc[-1]
    assert paired.tolist() == pytest.approx(tested.breast_probability[paired.index].tolist(), abs=1e-5)
    assert 0 < alone < 1 and alone != pytest.approx(tested.breast_probability[found.index[-1]], abs=1e-5)
    assert found.explanation.nunique() == len(found)


def test_the_breasts_metrics_use_the_models_own_judgement(few_phantoms, by_breast):
    few_phantoms.make(
        "metrics", models=[{"name": "by-breast", "model": "lexiconnet", "params": {"views": "breast"} | SHORT}]
    )
    breasts = few_phantoms.predict(by_breast).groupby("patient_id")[["label", "breast_probability"]].max()
    summary = read_csv(few_phantoms.results / "summary.csv").query("subset == 'per breast' and metric == 'brier'")
    assert summary["mean"].item() == pytest.approx(((breasts.label - breasts.breast_probability) ** 2).mean())


def test_any_model_gives_a_tables_breasts_the_mean_of_their_views(few_phantoms, tmp_path):
    model = few_phantoms.train("convnext", schedule=0.15) / "model"
    predict(model, [few_phantoms.path], tmp_path / "scores.csv", None, None, "", "cpu")
    found = read_csv(tmp_path / "scores.csv")
    assert found.breast_probability.tolist() == pytest.approx(found.groupby("patient_id").probability.transform("mean"))


def test_what_cannot_be_known_is_refused(few_phantoms, tmp_path):
    cohort = few_phantoms.edited(tmp_path, lambda table: table.drop(columns="side"), pixel_aspect=1.2)
    with pytest.raises(InputError, match="needs the column 'side'"):
        cohort.train("cropnet", views="breast")
    run = cohort.train("cropnet", schedule=0.05)
    given = [run / "model", [tmp_path / "data/images/00000-CC.dcm"], tmp_path / "scores.csv", None, None, "", "cpu"]
    with pytest.raises(InputError, match="--pixel-aspect 1 for ordinary images"):
        predict(*given)
    predict(*given, pixel_aspect=1.2)
    assert read_csv(tmp_path / "scores.csv").probability.notna().all()
