import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

from oncobench.config.loading import load_config
from oncobench.config.registry import MODELS
from oncobench.features.backbone import Backbone
from oncobench.imaging.geometry import cut, patch_boxes
from oncobench.mammography.augmentation import augment, recolour
from oncobench.mammography.base import MammographyModel
from oncobench.mammography.cells import grid_centres
from oncobench.mammography.encoder import FineTuned
from oncobench.mammography.train import fit_to_device
from oncobench.storage.tables import BOX, LEXICON, read_csv
from oncobench.training.loop import scores_of
from oncobench.training.networks import load_model, network_class
from oncobench.training.samples import collect

NAMES = list(MODELS["mammography"])
PROTOTYPE_MODELS = ["protopnet", "braixprotopnet", "pipnet", "lexiconnet"]
SLOW_LEARNERS = ["braixprotopnet", "gmic"]
SHORT = {"schedule": 0.15}


def briefly_trained(cohort, name):
    # Any shorter, and none of PIP-Net's prototypes would count as present.
    params = {"schedule": 0.7} if name == "pipnet" else SHORT
    return load_model(cohort.train(name, **params) / "model", 0, MammographyModel), cohort.build(name, **params)[1]


@pytest.mark.parametrize("name", NAMES)
def test_each_model_learns_and_prototypes_find_lesions(phantoms, name):
    run = phantoms.train(name, schedule=2 if name in SLOW_LEARNERS else 1)
    predictions, scores = phantoms.predict(run), phantoms.explain(run)
    assert roc_auc_score(predictions.label, predictions.probability) > 0.8
    if name in PROTOTYPE_MODELS:
        assert scores["iou1"] > 3 * scores["random_iou1"]
    if name == "lexiconnet":
        assert scores["coverage"] == 1 and scores["specialization_margin"] > 0.7
        named = read_csv(run / "prototypes.csv").query("name != 'normal tissue'")
        assert (named.name.str.partition(" ")[2] == named.category).mean() > 0.8
        assert scores["prototypes_per_decision"] <= 10
        assert scores["deletion"] > max(0.1, 10 * abs(scores["random_deletion"]))


def test_shuffled_labels_are_not_learnt(phantoms, tmp_path):
    cohort = phantoms.edited(
        tmp_path, lambda table: table.assign(label=np.random.default_rng(0).permutation(table.label))
    )
    predictions = cohort.predict(cohort.train("convnext"))
    assert abs(roc_auc_score(predictions.label, predictions.probability) - 0.5) < 0.15


def test_test_labels_and_boxes_change_no_prediction(few_phantoms, tmp_path):
    def given(table):
        return table.assign(split=np.where(table.index // 2 % 3 == 0, "test", "train"))

    def spoiled(table):
        table = given(table)
        table.loc[table.split == "test", "label"] = table.label.map({"malignant": "normal"}).fillna("malignant")
        table.loc[table.split == "test", BOX] = np.nan
        table.loc[table.split == "test", LEXICON] = ""
        return table

    cohorts = [few_phantoms.edited(tmp_path / change.__name__, change) for change in (given, spoiled)]
    for name in ("lexiconnet", "convnext"):
        honest, blind = (cohort.predict(cohort.train(name, **SHORT)) for cohort in cohorts)
        assert honest.probability.equals(blind.probability)
        assert (honest.label != blind.label).all()


@pytest.mark.parametrize("name", ["protopnet", "braixprotopnet"])
def test_a_prototype_is_a_real_training_patch(few_phantoms, name):
    model, data = briefly_trained(few_phantoms, name)
    for prototype, (row, centre) in enumerate(zip(model.source_rows.tolist(), model.source_centres, strict=True)):
        batch = next(data.train.in_order(np.array([row])))
        cells = model.encoder(batch)
        vectors = model.add_on(cells.vectors)
        torch.testing.assert_close(
            vectors[0, (cells.centres()[0] == centre).all(-1)][0], model.prototypes[prototype].data, atol=1e-5, rtol=0
        )
        assert (
            model.pictures[prototype].numpy() == cut(data.train.image(row), patch_boxes(centre.numpy(), (192, 96)))
        ).all()
        assert data.train.labels[row] == model.classes[prototype]


@pytest.mark.parametrize("name", PROTOTYPE_MODELS)
def test_contributions_sum_to_the_prototype_logit(few_phantoms, name):
    model, data = briefly_trained(few_phantoms, name)
    batch = next(data.train.in_order())
    output = model(batch)
    logits = output.logits
    if name == "braixprotopnet":
        logits = 2 * logits - model.global_logits(model.encoder(batch))
    elif name == "pipnet":
        logits = logits.expm1().sqrt() - model.bias
    torch.testing.assert_close((output.scores[:, None] * model.class_weights()).sum(-1), logits, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("frozen", [False, True])
def test_evaluation_changes_no_weight_and_ignores_batch_size(few_phantoms, tmp_path, frozen):
    cohort = few_phantoms.edited(tmp_path, lambda table: table, finetune=False) if frozen else few_phantoms
    for name in NAMES:
        model, data = briefly_trained(cohort, name)
        before, found = {key: value.clone() for key, value in model.state_dict().items()}, []
        for data.train.evaluation_batch in (1, 13):
            found.append(
                (
                    scores_of(model, data.train)["probability"],
                    collect(data.train, lambda batch, model=model: vars(model.explain(batch)))["scores"],
                )
            )
        torch.testing.assert_close(*found, atol=1e-4, rtol=1e-3, msg=name)
        torch.testing.assert_close(model.state_dict(), before, atol=0, rtol=0)


def test_lexiconnet_trains_on_image_labels_alone(few_phantoms, tmp_path):
    cohort = few_phantoms.edited(
        tmp_path, lambda table: table[["path", "patient_id", "label"]].replace("normal", "benign")
    )
    run = cohort.train("lexiconnet", **SHORT)
    assert set(load_model(run / "model", 0, MammographyModel).names()) == {
        "benign finding",
        "malignant finding",
    }
    assert "relevance" not in cohort.explain(run)


def test_the_published_schedules_and_their_scaling():
    def epochs(name, **params):
        entry = load_config({"run": "cmmd", "cohorts": {"cmmd": {"params": params}}}).cohorts["cmmd"].entries[name]
        network, settings = network_class(entry.spec, MammographyModel)
        model = network(settings, {"size": [64, 32], "map": [8, 4, 2], "class_counts": [900, 900]})
        return [(phase.name, phase.epochs) for phase in model.phases(None)]

    assert (
        epochs("protopnet")
        == [("warm-up", 5), ("joint", 6), ("last layer", 20)] + [("joint", 11), ("last layer", 20)] * 4
    )
    assert epochs("braixprotopnet") == [("global", 3), ("prototypes", 3), ("joint", 54)]
    assert epochs("braixprotopnet", schedule=1 / 3) == [("global", 1), ("prototypes", 1), ("joint", 18)]
    assert epochs("pipnet") == [("pretraining", 1)] * 10 + [("main", 3), ("main", 57)]


def test_gradients_through_the_best_cells_equal_those_through_all(few_phantoms):
    model, data = few_phantoms.build("protopnet")
    cells = model.encoder(next(data.train.in_order(np.arange(3))))
    every = (model.add_on(cells.vectors)[:, :, None] - model.prototypes).square().sum(-1)
    dense = cells.masked(every, torch.inf).min(1).values
    ours, plain = (
        torch.autograd.grad(distances.sum(), [model.prototypes, cells.vectors])
        for distances in (model.match(cells)["distance"], dense)
    )
    torch.testing.assert_close(ours, plain, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("kind", ["affine", "views", "flip"])
def test_boxes_follow_augmented_images(kind):
    torch.manual_seed(0)
    images = torch.zeros(40, 1, 192, 96)
    images[..., 76:88, 46:58] = 1
    batch = augment({"image": images, "boxes": torch.tensor([[[46.0, 76, 58, 88]]] * 40)}, kind)
    for image, box in zip(batch["image"][:, 0], batch["boxes"][:, 0], strict=True):
        centre = (image > 0.5).nonzero().float().mean(0).flip(0) + 0.5
        torch.testing.assert_close(centre, (box[:2] + box[2:]) / 2, atol=1.0, rtol=0)
    assert batch["boxes"].std(0).min() > 0.3
    assert ((recolour(0.5 * images).flatten(1).argmax(1) // 96 - 82).abs() <= 6).all()


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("convnext_tiny", [768, 95, 47]),
        ("efficientnet_b0", [1280, 48, 24]),
        ("resnet18", [512, 48, 24]),
        ("densenet121", [1024, 48, 24]),
    ],
)
def test_the_grid_is_measured(name, expected):
    encoder = FineTuned(name, {"size": [1536, 768]})
    assert [encoder.channels, *encoder.grid] == expected
    assert 0 < len(encoder.last_stage()) < len(list(encoder.parameters()))
    assert Backbone(name, stride=16).map_shape([1536, 768])[1:] == [96, 48]
    assert grid_centres([1536, 768], [95, 47], "cpu")[[0, 1, -1]].tolist() == [[16, 16], [32, 16], [752, 1520]]


@pytest.mark.parametrize(("gigabytes", "recomputed"), [(80, False), (16, True)])
def test_pipnet_recomputes_only_what_would_not_fit(few_phantoms, monkeypatch, gigabytes, recomputed):
    """Its largest batch, of 60 views, trains the last stage alone."""
    monkeypatch.setattr("oncobench.mammography.train.memory_of", lambda _: gigabytes * 1e9)
    model, data = few_phantoms.build("pipnet", backbone="convnext_tiny", pretrained=False, precision="bfloat16")
    model.context["size"] = 1536, 768
    fit_to_device(model, data, torch.device("cpu"))
    assert model.encoder.backbone.net.stages[0].grad_checkpointing == recomputed


def test_checkpointing_changes_no_gradient(few_phantoms):
    gradients = []
    for checkpointing in ("never", "always"):
        torch.manual_seed(0)
        model, data = few_phantoms.build(
            "pipnet", backbone="convnext_atto", pretrained=False, checkpointing=checkpointing
        )
        assert model.encoder.backbone.net.stages[0].grad_checkpointing == (checkpointing == "always")
        model.loss(next(data.train.in_order(np.arange(2))), 5, 2, 2).backward()
        gradients.append([parameter.grad for parameter in model.encoder.backbone.net.stem.parameters()])
    torch.testing.assert_close(*gradients)
