"""`oncobench predict` says where input is unlike the training data, and leaves alone what is like it."""

import shutil

import cv2
import numpy as np
import pandas as pd
import pydicom
import pytest
from sklearn.datasets import load_sample_image

from oncobench import read_mammogram
from oncobench.commands.predict import predict
from oncobench.storage.tables import read_csv
from tests.commands import ROOT
from tests.stages import KidneyCohort, MammographyCohort


def scored(model, inputs, folder, scans=None):
    predict(model, inputs, folder / "scores.csv", scans, None, "", "cpu")
    return read_csv(folder / "scores.csv")


@pytest.fixture(scope="module")
def patients(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("patients"), np.random.default_rng(0)
    table = pd.DataFrame({"label": rng.integers(2, size=200), "age": rng.integers(40, 85, 200)})
    table.assign(sex=rng.choice(["female", "male"], 200)).rename_axis("patient_id").to_csv(folder / "p.csv")
    for patient in table.index:
        np.save(folder / f"{patient}.npy", rng.normal(size=8))
    scans = table[[]].assign(modality="ct", path=[f"{patient}.npy" for patient in table.index])
    scans.rename_axis("patient_id").to_csv(folder / "scans.csv")
    cohort = KidneyCohort(folder, folder / "p.csv", predictors=["age", "sex"], scans="scans.csv", selection="mean")
    return cohort, cohort.train("logistic") / "model"


def test_odd_patients_are_doubted_by_cause(patients, tmp_path):
    rows = {"usual": "63,male", "days": "23011,male", "decades": "6.3,male", "unseen": "63,M", "gap": ",male"}
    rows |= {"scan-only": ",", "empty": ",", "rescaled": "63,male"}
    (tmp_path / "new.csv").write_text("patient_id,age,sex\n" + "\n".join(map(",".join, rows.items())))
    (tmp_path / "scans.csv").write_text("patient_id,modality,path\nscan-only,ct,a.npy\nrescaled,ct,b.npy")
    np.save(tmp_path / "a.npy", np.ones(8))
    np.save(tmp_path / "b.npy", np.full(8, 255))
    found = scored(patients[1], [tmp_path / "new.csv"], tmp_path).set_index("patient_id")
    assert found.doubt.to_dict() == {
        "usual": "",
        "days": "age is far outside the training range",
        "decades": "age is far outside the training range",
        "unseen": "sex has a value that training hardly saw",
        "gap": "age is blank, as it never was in training",
        "scan-only": "every predictor is blank",
        "empty": "",
        "rescaled": "a ct scan is unlike those in training",
    }
    assert found.reason[found.probability.isna()].to_dict() == {"empty": "no predictor and no usable scan"}


def test_a_cohorts_own_patients_are_not_doubted(patients, tmp_path):
    assert (scored(patients[1], [patients[0].path], tmp_path).doubt != "").mean() <= 0.02


def test_a_model_of_format_1_doubts_what_its_coding_can_tell(tmp_path):
    (tmp_path / "new.csv").write_text("patient_id,age,sex,stage\na,60,male,2\nb,21900,male,2\nc,60,M,2")
    found = scored(ROOT / "tests/format1/models/early-concat-recon", [tmp_path / "new.csv"], tmp_path, "none")
    assert found.doubt.str[:3].tolist() == ["", "age", "sex"]


def test_real_test_films_pass_and_other_pictures_do_not(real_data, tmp_path):
    cohort = MammographyCohort(tmp_path, real_data / "mini-mias/cohort.csv", image_size=[96, 48])
    model = cohort.train("convnext", schedule=0.1) / "model"
    tested = read_csv(cohort.splits).query("split == 'test'").sample_id
    own = scored(model, [real_data / "mini-mias" / name for name in tested], tmp_path)
    assert own.probability.notna().all() and (own.doubt != "").mean() <= 0.05
    new, ct, leg = tmp_path / "new", real_data / "ct-mr/KiTS-00000-late/1-050.dcm", real_data / "dicom/RG3_J2KI"
    new.mkdir()
    shutil.copy(ct, new / "ct.dcm")
    shutil.copy(leg, new / "leg.dcm")
    cv2.imwrite(str(new / "photograph.png"), load_sample_image("flower.jpg"))
    grey = {
        "ct": (pydicom.dcmread(ct).pixel_array.astype(float) - 864).clip(0, 400) / 400 * 255,
        "leg": 255 * read_mammogram(leg),
        "flower": load_sample_image("flower.jpg").mean(2),
        "china": load_sample_image("china.jpg").mean(2),
    }
    for name, pixels in grey.items():
        cv2.imwrite(str(new / f"grey-{name}.png"), pixels.astype(np.uint8))
    others = scored(model, [new], tmp_path)
    has_no_header = others.path.str.contains("grey-")
    assert (others.doubt[has_no_header] != "").tolist() == [True] * 4
    assert others.doubt[others.path.str.contains("grey-(?:ct|leg)")].str.contains("unlike the training").all()
    assert others.reason[~has_no_header].str.startswith("not a mammogram").all()
    assert others.probability[~has_no_header].isna().all()
