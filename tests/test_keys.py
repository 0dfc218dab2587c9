"""What a job's key covers, and what a job may remove."""

import pandas as pd
import pytest

from oncobench.workflow import keys
from tests.stages import KidneyCohort


@pytest.fixture
def cohort(tmp_path):
    table = pd.DataFrame({"patient_id": range(60), "label": [0, 0, 1] * 20, "age": [1, 2, 3, 5, 7] * 12})
    table.assign(site=["north", "south"] * 30).to_csv(tmp_path / "p.csv", index=False)
    return KidneyCohort(tmp_path, tmp_path / "p.csv", top={"resamples": 100}, predictors=["age"], models=["logistic"])


@pytest.mark.parametrize(("release", "retrains"), [("99.1.7", False), ("99.2.0", True)])
def test_a_minor_release_of_a_library_retrains_and_a_patch_does_not(cohort, monkeypatch, release, retrains):
    def install(torch):
        monkeypatch.setattr(keys, "version", lambda name: torch if name == "torch" else "1.0")
        keys.library_version.cache_clear()

    monkeypatch.setattr(keys, "library_version", keys.cache(keys.library_version.__wrapped__))
    install("99.1.0")
    cohort.make("train")
    install(release)
    cohort.make("train")
    assert bool(list(cohort.results.glob("test/logistic/seed8/superseded/*-model"))) == retrains


def test_a_damaged_model_is_set_aside_and_trained_again(cohort):
    weights = cohort.train("logistic") / "model/fold0.safetensors"
    whole = weights.read_bytes()
    weights.write_bytes(whole[:-8])
    cohort.train("logistic")
    assert weights.read_bytes() == whole


def test_a_report_removes_only_what_it_wrote_for_its_own_cohort(cohort):
    tables = cohort.results / "tables"
    tables.mkdir()
    for name in ("mine.csv", "other-results.csv", "test-results.csv"):
        (tables / name).write_text("a week of work")
    cohort.make("report")
    (tables / "test-subgroups.tex").write_text("a week of work")
    pd.read_csv(cohort.path).drop(columns="site").to_csv(cohort.path, index=False)
    cohort.make("report")
    kept = [file.name.rpartition("-test")[2] for file in tables.rglob("*.*") if file.read_text() == "a week of work"]
    assert sorted(kept) == ["-results.csv", "mine.csv", "other-results.csv", "test-subgroups.tex"]
    assert "logistic" in (tables / "test-results.csv").read_text() and not (tables / "test-subgroups.csv").exists()
