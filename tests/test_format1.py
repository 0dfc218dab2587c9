"""What users stored with format 1 opens in every release. The synthetic files in `format1/` must never be remade."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from oncobench.commands.predict import predict
from oncobench.storage.tables import read_csv
from tests.commands import ROOT
from tests.stages import KidneyCohort

STORED = Path(__file__).with_name("format1")
EXPECTED = pd.read_csv(STORED / "probabilities.csv")
OWN_FILES = {"own-mammography": "my_mammography_model.py", "own-kidney": "my_kidney_model.py"}


@pytest.mark.parametrize("name", sorted(folder.name for folder in (STORED / "models").iterdir()))
def test_a_stored_model_gives_its_stored_probabilities(name, tmp_path):
    expected = EXPECTED[EXPECTED.model == name]
    file = str(ROOT / "examples" / OWN_FILES[name]) if name in OWN_FILES else ""
    inputs = [STORED / "inputs" / expected.inputs.iloc[0]]
    predict(STORED / "models" / name, inputs, tmp_path / "found.csv", None, None, file, "cpu")
    found = read_csv(tmp_path / "found.csv")
    assert [Path(sample).name for sample in found.iloc[:, 0]] == expected["sample"].tolist()
    assert found.probability.tolist() == pytest.approx(expected.probability.tolist(), abs=1e-4, nan_ok=True)
    assert found.threshold.max() == pytest.approx(expected.threshold.max())


def test_a_stored_split_is_reused_and_its_predictions_are_scored(tmp_path):
    stored = shutil.copytree(STORED / "cohort", tmp_path / "stored")
    models = [{"name": "stored", "predictions": str(stored / "predictions.csv")}]
    cohort = KidneyCohort(
        tmp_path, stored / "patients.csv", predictors=["age"], splits=str(stored / "splits.csv"), models=models
    )
    cohort.make("metrics")
    assert read_csv(cohort.splits).equals(read_csv(stored / "splits.csv"))
    found = read_csv(cohort.results / "test/stored/seed8/predictions.csv")
    pd.testing.assert_frame_equal(found, read_csv(stored / "predictions.csv"))
