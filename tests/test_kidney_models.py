import numpy as np
import pandas as pd
import pytest
import tifffile
import torch
from PIL import Image
from safetensors.torch import save_file
from sklearn.metrics import roc_auc_score

from oncobench.commands.predict import predict
from oncobench.errors import InputError
from oncobench.kidney.base import MultimodalModel
from oncobench.kidney.clusters import fit_clusters
from oncobench.kidney.columns import encode, fit_coding
from oncobench.kidney.patients import Scans
from oncobench.kidney.reconstruction import drop_modalities
from oncobench.storage.tables import read_csv
from oncobench.training.networks import load_model
from tests.stages import KidneyCohort, run_target

FUSION = ["late-weighted", "late-learned", "early-mean", "early-concat", "stacked"]


def generate(folder, relabel=lambda table: table.label, **keys):
    """`pet` is noise. Of a patient's three `wsi` vectors, only the first tells anything."""
    rng = np.random.default_rng(0)
    risk = rng.normal(size=500)
    table = pd.DataFrame(
        {"patient_id": range(500), "label": (risk > 0.9).astype(int), "age": risk + rng.normal(0, 0.7, 500)}
    )
    table["split"] = np.where(table.index % 5 < 2, "test", "train")
    scans = []
    for patient in table.index:
        vectors = {
            "wsi": [rng.normal(size=12) + 3 * table.label[patient] * (np.arange(12) < 4), *rng.normal(size=(2, 12))]
        }
        vectors |= {
            "ct": [risk[patient] + rng.normal(0, 0.5, 8)] * (patient % 2),
            "pet": [rng.normal(size=6)] * (patient % 3 > 0),
        }
        for modality, own in vectors.items():
            for number, vector in enumerate(own):
                np.save(folder / f"{patient}-{modality}-{number}.npy", vector)
                scans.append((patient, modality, f"{patient}-{modality}-{number}.npy"))
    pd.DataFrame(scans, columns=["patient_id", "modality", "path"]).to_csv(folder / "scans.csv", index=False)
    table.assign(label=relabel(table)).to_csv(folder / "patients.csv", index=False)
    return KidneyCohort(folder, folder / "patients.csv", predictors=["age"], scans="scans.csv", **keys)


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    return generate(tmp_path_factory.mktemp("kidney"))


@pytest.mark.parametrize(
    "name",
    [
        *FUSION,
        "ct",
        "clingen",
        "logistic",
        "early-mean-recon",
        "early-concat-recon",
        "early-mean-meanfill",
        "early-mean-zerofill",
    ],
)
def test_each_model_learns(cohort, name):
    predictions = cohort.predict(cohort.train(name))
    assert roc_auc_score(predictions.label, predictions.probability) > 0.8
    assert len(predictions) == (100 if name == "ct" else 200)


def test_shuffled_labels_are_not_learnt(tmp_path):
    cohort = generate(tmp_path, lambda table: np.random.default_rng(1).permutation(table.label))
    for name in ("early-mean", "stacked"):
        predictions = cohort.predict(cohort.train(name))
        assert abs(roc_auc_score(predictions.label, predictions.probability) - 0.5) < 0.15


@pytest.mark.parametrize("protocol", ["strict", "published"])
def test_test_labels_change_no_prediction(tmp_path_factory, protocol):
    changes = [lambda table: table.label, lambda table: table.label.where(table.split == "train", 1 - table.label)]
    cohorts = [generate(tmp_path_factory.mktemp("blind"), change, protocol=protocol) for change in changes]
    for name in ("late-weighted", "stacked"):
        honest, blind = (cohort.predict(cohort.train(name)) for cohort in cohorts)
        assert honest[["probability", "prediction"]].equals(blind[["probability", "prediction"]])
        assert (honest.label != blind.label).all()


@pytest.mark.parametrize("name", FUSION)
def test_a_missing_modalitys_placeholder_changes_nothing(cohort, name):
    model = load_model(cohort.train(name) / "model", 0, MultimodalModel)
    batch = next(cohort.build(name)[1].train.in_order())
    absent = ~batch["ct.present"][:, None]
    assert absent.any()
    for placeholder in (1e6, torch.nan):
        spoiled = batch | {key: batch[key].masked_fill(absent, placeholder) for key in ("ct", "ct.mean")}
        assert torch.equal(model(spoiled), model(batch))


def test_late_fusion_weights_really_train(cohort):
    for name in ("late-learned", "late-weighted"):
        model = load_model(cohort.train(name) / "model", 0, MultimodalModel)
        weights = dict(zip(model.widths, model.weights.tolist(), strict=True))
        assert weights["wsi"] > weights["pet"] + 0.01, name


def test_mil_selects_the_telling_scan_of_test_patients(cohort):
    cohort.train("clingen")
    selected = (
        read_csv(cohort.results / "test/selection/seed8/selected.csv")
        .merge(read_csv(cohort.manifest))
        .query("modality == 'wsi' and label == 1 and split == 'test'")
    )
    assert selected.scan_id.str.endswith("-0.npy").mean() > 0.9


def test_where_no_training_patient_has_two_scans_the_first_is_taken(tmp_path):
    table = pd.DataFrame({"patient_id": range(60), "label": [0, 0, 1] * 20, "split": ["train", "test"] * 30})
    scans = [(patient, "ct", f"{patient}-{copy}.npy") for patient in range(60) for copy in range(1 + patient % 2)]
    for seed, (_, _, name) in enumerate(scans):
        np.save(tmp_path / name, np.random.default_rng(seed).normal(size=4))
    pd.DataFrame(scans, columns=["patient_id", "modality", "path"]).to_csv(tmp_path / "scans.csv", index=False)
    table.to_csv(tmp_path / "patients.csv", index=False)
    cohort = KidneyCohort(tmp_path, tmp_path / "patients.csv", scans="scans.csv")
    cohort.train("ct")
    selected = read_csv(cohort.results / "test/selection/seed8/selected.csv")
    assert selected.scan_id.str.endswith("-0.npy").tolist() == [True] * 60


def test_reconstruction_beats_mean_filling_where_there_is_something_to_learn(cohort):
    cohort.make("explain", models=["early-mean-recon"])
    errors = read_csv(cohort.results / "test/reconstruction/seed8/errors.csv").set_index("modality")
    assert errors.n["ct"] == 100
    assert errors.reconstruction["ct"] < 0.8 * errors["mean"]["ct"]
    assert errors.reconstruction["pet"] > 0.9 * errors["mean"]["pet"]  # so the hidden vector did not leak in


def test_modality_dropout_always_leaves_one():
    torch.manual_seed(0)
    present = torch.rand(20_000, 3) < 0.6
    kept = drop_modalities(present)
    assert not (kept & ~present).any() and torch.equal(kept.any(1), present.any(1))
    assert float(kept[present.all(1)].float().mean()) == pytest.approx(0.8, abs=0.02)


def test_stacked_is_calibrated(cohort):
    predictions = cohort.predict(cohort.train("stacked", "with-risk-factors", risk_factors=["age"]))
    assert predictions.probability.mean() == pytest.approx(predictions.label.mean(), abs=0.04)


def test_columns_are_coded_from_training_patients():
    train = pd.DataFrame({"age": [50.0, 70, np.nan, 50, 70, 60.5, 59.5], "sex": [*"fffmmm", "rare"]})
    new = pd.DataFrame({"age": [60.0, np.nan], "sex": ["m", "unseen"]})
    assert encode(new, fit_coding(train, raw=False)).tolist() == [[0, 0, 0, 1], [0, 1, 0, 0]]
    assert encode(new, fit_coding(train, raw=True))[:, 0].tolist() == [60, -1]


def test_the_released_vectors_form_their_known_clusters(real_data):
    def clusters(name):
        return len(
            fit_clusters(
                np.stack(
                    [
                        np.load(file)["arr_0"].ravel()
                        for file in (real_data / f"mmist-ccrcc/Features/{name} Features").iterdir()
                    ]
                ),
                True,
            )[0]
        )

    assert (clusters("CT"), clusters("MRI")) == (4, 2)


def real_cohort(real_data, folder, *more):
    volumes = [
        "KiTS-00000-late",
        "philips-study-with-localizer",
        "eCT_Supplemental.dcm",
        "example_ct.nii.gz",
        "philips-study-with-localizer/S1000",
    ]
    scans = [("ct", real_data / "ct-mr" / name, "") for name in volumes]
    scans += [("mri", real_data / "ct-mr" / name, "") for name in ("TCGA-DD-A4NJ-vibe-post", "siemens-dual-echo")]
    scans += [("wsi", file, 0.5 if "tcga" in file.name else "") for file in sorted((real_data / "slides").iterdir())]
    pd.DataFrame([*scans, *more], columns=["modality", "path", "microns_per_pixel"]).rename_axis("patient_id").to_csv(
        folder / "scans.csv"
    )
    pd.DataFrame({"label": np.arange(12) % 2}).rename_axis("patient_id").to_csv(folder / "patients.csv")
    extraction = {"volume_encoder": "resnet18", "volume_size": [8, 64, 64], "slide_encoder": "resnet18", "max_tiles": 4}
    return KidneyCohort(folder, folder / "patients.csv", scans="scans.csv", extraction=extraction)


def test_real_raw_files_run_to_vectors_and_are_cached(real_data, tmp_path):
    import timm

    save_file(timm.create_model("resnet18").state_dict(), weights := tmp_path / "weights.safetensors")
    cohort, top = real_cohort(real_data, tmp_path), {"weights": {"resnet18": str(weights)}}
    (job,) = (job for job in cohort.make("features", top=top) if job.rule == "extract_vectors")
    scans = Scans.load([job], normal_tissue=True).table
    assert scans.modality.value_counts().to_dict() == {"ct": 4, "mri": 2, "wsi": 2}
    assert (
        len({vector.tobytes() for vector in scans.vector if vector.shape == (512,) and np.isfinite(vector).all()}) == 8
    )
    assert any("localizer" in reason for reason in read_csv(cohort.store.inspected).reason)
    written = [file.stat().st_mtime_ns for file in job.scans.parent.glob("tiles/*/mean.npy")]
    job.vectors.unlink()
    assert cohort.make("features", top=top) == [job]
    assert written and [file.stat().st_mtime_ns for file in job.scans.parent.glob("tiles/*/mean.npy")] == written


def test_given_and_extracted_vectors_are_never_mixed(real_data, tmp_path):
    with pytest.raises(InputError, match="cannot be mixed"):
        real_cohort(
            real_data, tmp_path, ("ct", real_data / "mmist-ccrcc/Features/CT Features/C3L-00610-1.npz", "")
        ).make("features")


def test_columns_alone_score_alike_in_the_workflow_and_as_new_patients(tmp_path):
    rng = np.random.default_rng(0)
    labels = rng.random(150) < 0.3
    smoker = np.where(rng.random(150) < 0.2 + 0.5 * labels, "TRUE", "FALSE")
    table = pd.DataFrame({"label": labels * 1, "Smoker": smoker, "Gappy": np.where(rng.random(150) < 0.2, "", smoker)})
    table.rename_axis("patient_id").to_csv(tmp_path / "patients.csv")
    cohort = KidneyCohort(tmp_path, tmp_path / "patients.csv", predictors=["Smoker", "Gappy"])
    for name in ("stacked", "early-mean"):
        run = cohort.train(name)
        expected = cohort.predict(run).set_index("patient_id").probability
        predict(run / "model", [cohort.path], tmp_path / "new.csv", None, None, "", "cpu")
        found = read_csv(tmp_path / "new.csv").set_index("patient_id").probability
        assert expected.nunique() > 1
        assert found[expected.index].tolist() == pytest.approx(expected.tolist(), abs=1e-5)


def test_a_cohort_of_vectors_gets_a_sheet_without_pictures(cohort):
    cohort.make("preprocess")
    assert Image.open(cohort.results / "test/contact_sheet.png").height < 40


def test_the_demo_learns_from_its_raw_scans_and_columns(tmp_path):
    run_target({"run": "demo-kidney", "results": str(tmp_path), "seeds": 8, "device": "cpu"}, "predict")
    for name in ("clingen", "wsi", "early-mean"):
        predictions = read_csv(tmp_path / f"demo-kidney/{name}/seed8/predictions.csv")
        assert roc_auc_score(predictions.label, predictions.probability) > 0.7, name


def test_a_slide_without_a_whole_tile_is_named_in_the_audit(tmp_path):
    picture = np.full((512, 512, 3), 244, np.uint8)
    picture[240:280, 240:280] = 228, 160, 198
    tifffile.imwrite(
        tmp_path / "speck.tif", picture, tile=(128, 128), resolution=(2e4, 2e4), resolutionunit="CENTIMETER"
    )
    (tmp_path / "p.csv").write_text("patient_id,label\na,1\nb,0")
    (tmp_path / "scans.csv").write_text("patient_id,modality,path\na,wsi,speck.tif")
    details = read_csv(KidneyCohort(tmp_path, tmp_path / "p.csv", scans="scans.csv").audit).detail
    assert "Scans set aside (no tile is mostly tissue): 1. a/wsi/speck.tif" in set(details)
