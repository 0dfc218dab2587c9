"""The task survival, from a table to its metrics."""

import numpy as np
import pandas as pd
import pytest
import yaml
from sksurv.metrics import concordance_index_censored
from sksurv.nonparametric import kaplan_meier_estimator

from oncobench.commands.predict import predict
from oncobench.errors import InputError
from oncobench.storage.tables import read_csv
from tests.commands import ROOT
from tests.patients import PREDICTORS, followed, with_scans
from tests.stages import KidneyCohort, run_target

MODELS = ["cox", "stacked", "logistic", "clingen", "ct", "late-weighted", "late-learned", "early-mean-recon"]
# McLernon et al. 2023, for the basic model and the one with PGR.
PUBLISHED = {
    "c_index": (0.652, 0.675),
    "c_index_uno": (0.635, 0.657),
    "auc": (0.677, 0.701),
    "brier": (0.225, 0.217),
    "ipa": (0.101, 0.130),
    "observed_expected": (1.017, 0.994),
    "calibration_slope": (1.056, 1.144),
    "net_benefit_0.23": (0.362, 0.359),
}


def cohort_of(folder, table, **keys):
    folder.mkdir(exist_ok=True)
    table.to_csv(folder / "p.csv", index=False)
    return KidneyCohort(
        folder, folder / "p.csv", {"resamples": 100}, predictors=PREDICTORS, **{"horizon_days": 730} | keys
    )


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    folder = tmp_path_factory.mktemp("survival")
    table = with_scans(followed(500), folder)
    return cohort_of(folder, table, scans="scans.csv", test_share=0.3)


@pytest.mark.parametrize("name", MODELS)
def test_each_model_learns_and_its_risks_match_the_training_patients(cohort, name):
    run = cohort.train(name)
    found = cohort.predict(run)
    assert concordance_index_censored(found.event == 1, found.time, found.risk_score)[0] > 0.65
    times, shares = kaplan_meier_estimator(found.event == 1, found.time)
    assert found.probability.mean() == pytest.approx(1 - shares[times <= 730][-1], abs=0.1)
    assert 0.3 < found.prediction.mean() < 0.7
    assert found.label.isna().equals((found.event == 0) & (found.time < 730)) and found.label.isna().any()
    predict(run / "model", [cohort.path], cohort.folder / "new.csv", None, None, "", "cpu")
    new = read_csv(cohort.folder / "new.csv").set_index("patient_id").probability[found.patient_id]
    assert new.tolist() == pytest.approx(found.probability.tolist(), abs=1e-5)


def test_a_users_model_trains_under_survival_unchanged(cohort):
    found = cohort.predict(cohort.train(ROOT / "examples/my_kidney_model.py"))
    assert concordance_index_censored(found.event == 1, found.time, found.risk_score)[0] > 0.65


def test_nobody_is_dropped_unless_the_old_label_is_asked_for(tmp_path):
    table = followed(200)
    assert "excluded" not in set(read_csv(cohort_of(tmp_path / "a", table).splits).split)
    reasons = read_csv(cohort_of(tmp_path / "b", table, task="binary").splits).reason
    assert (reasons == "censored before day 730").sum() == ((table.event == 0) & (table.time < 730)).sum() > 0


def test_cox_gives_the_planted_ratios_in_the_columns_own_units(tmp_path):
    cohort = cohort_of(tmp_path, followed(3000))
    found = cohort.output(cohort.train("cox", penalty=0), "coefficients.csv").set_index("term")
    assert found.index.tolist() == ["size", "sex=male", "noise"]
    assert ((found.ci_low < np.exp([0.1, 0.5, 0])) & (np.exp([0.1, 0.5, 0]) < found.ci_high)).all()
    assert found.ci_high["size"] / found.ci_low["size"] < 1.02
    with pytest.raises(InputError, match="cox needs the task survival"):
        cohort_of(tmp_path / "binary", followed(100).assign(label=lambda table: table.event), horizon_days=None).train(
            "cox"
        )


@pytest.mark.parametrize(
    ("change", "severity", "words"),
    [
        (lambda table: table.assign(time=(table.time / 30).round(1)), "stop", "not in months"),
        (lambda table: table.assign(time=table.time.mask(table.index < 3, 0)), "warning", "zero days: 3"),
        (
            lambda table: table.assign(time=table.time.clip(upper=600).mask(table.index < 4, 800)),
            "warning",
            "Only 4 of",
        ),
        (lambda table: table.assign(event=1 - table.event), "warning", "inverted"),
    ],
)
def test_the_audit_checks_follow_up(tmp_path, cohort, change, severity, words):
    assert "follow_up" not in set(read_csv(cohort.audit).kind)
    found = read_csv(cohort_of(tmp_path, change(followed(300))).audit).query("kind == 'follow_up'")
    assert found.severity[found.summary.str.contains(words)].tolist() == [severity]


def test_the_published_validation_of_rotterdams_models_on_gbsg(real_data, tmp_path):
    config = yaml.safe_load((ROOT / "configs/breast-survival.yaml").read_text())
    run_target(config | {"data": str(real_data), "results": str(tmp_path), "resamples": 100}, "report")
    found = read_csv(tmp_path / "summary.csv").query("subset == 'all'").set_index(["metric", "model"])["mean"]
    for metric, figures in PUBLISHED.items():
        assert found[metric][["basic", "with-pgr"]].tolist() == pytest.approx(figures, abs=0.0015), metric
    coefficients = read_csv(tmp_path / "rotterdam/basic/seed8/coefficients.csv").coefficient
    assert coefficients.tolist() == pytest.approx([0.34184, 0.57355, 0.30397, -0.81117, 0.36171], abs=2e-5)
    assert "How this cohort differs from rotterdam" in (tmp_path / "report.html").read_text()


def test_the_kidney_cohort_has_its_tcga_patients(real_data, tmp_path):
    run_target({"run": "mmist-ccrcc-survival", "data": str(real_data), "results": str(tmp_path)}, "manifest")
    found = read_csv(tmp_path / "mmist-ccrcc-survival/manifest.csv").query("excluded == ''")
    expected = pd.read_csv(real_data / "follow-up/mmist_overall_survival.csv")
    assert found[list(expected)].sort_values("patient_id").values.tolist() == expected.values.tolist()
