"""What a multimodal model's score is made of."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.util import Surv

from oncobench.commands.predict import predict
from oncobench.storage.tables import read_csv
from oncobench.tasks.binary import Binary
from tests.commands import ROOT
from tests.patients import PREDICTORS, followed, with_scans
from tests.stages import KidneyCohort


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    folder = tmp_path_factory.mktemp("contributions")
    with_scans(followed(600), folder).to_csv(folder / "p.csv")
    return folder / "p.csv"


def cohort_of(table, task):
    keys = {"predictors": PREDICTORS, "scans": "scans.csv", "horizon_days": 730, "task": task}
    return KidneyCohort(table.parent / task, table, {"resamples": 200}, **keys)


@pytest.mark.parametrize(
    ("task", "model"),
    [
        *(("survival", name) for name in ["cox", "stacked", "early-mean-recon"]),
        *(("binary", name) for name in ["logistic", "late-learned", "ct", ROOT / "examples/my_kidney_model.py"]),
    ],
)
def test_contributions_add_up_to_the_score_and_noise_ranks_last(table, task, model):
    cohort = cohort_of(table, task)
    run = cohort.train(model)
    scores, parts = cohort.predict(run).set_index("patient_id"), cohort.output(run, "contributions.csv")
    expected = scores.risk_score if task == "survival" else logit(scores.probability)
    assert parts.groupby("patient_id").contribution.sum().to_dict() == pytest.approx(expected.to_dict(), abs=1e-4)
    sizes = parts.query("term != 'baseline'").groupby("term").contribution.std()
    assert sizes.idxmin() == ("ct" if model == "ct" else "noise") or model not in ("cox", "stacked", "logistic", "ct")
    predict(
        run / "model",
        [table],
        table.with_name("new.csv"),
        None,
        None,
        "" if isinstance(model, str) else str(model),
        "cpu",
    )
    new = parts.merge(read_csv(table.with_name("new-explanations") / "contributions.csv"), on=["patient_id", "term"])
    assert len(new) == len(parts) and new.contribution_x.tolist() == pytest.approx(
        new.contribution_y.tolist(), abs=1e-4
    )


def test_cox_ratios_and_contributions_are_scikit_survivals(table):
    cohort, patients = cohort_of(table, "survival"), pd.read_csv(table).set_index("patient_id")
    run, columns = (
        cohort.train("cox", "plain", penalty=0),
        patients[PREDICTORS].assign(sex=patients.sex == "male") * 1.0,
    )
    known = read_csv(cohort.splits).query("split == 'train'").patient_id
    outcome = Surv.from_arrays(patients.event[known] == 1, patients.time[known])
    expected = CoxPHSurvivalAnalysis(ties="efron").fit(columns.loc[known], outcome).coef_
    assert cohort.output(run, "coefficients.csv").ratio.tolist() == pytest.approx(np.exp(expected), rel=1e-4)
    found = read_csv(run / "contributions.csv").query("term == 'size'").set_index("patient_id").contribution
    assert found.tolist() == pytest.approx(
        expected[0] * (columns["size"][found.index] - columns["size"][known].mean()), abs=1e-3
    )


def test_the_intervals_of_odds_ratios_cover_the_truth():
    rng, task, covered = np.random.default_rng(0), Binary(), []
    for _ in range(300):
        columns = rng.normal(size=(400, 1))
        targets = {"label": (rng.random(400) < expit(0.7 * columns[:, 0] - 2)) * 1}
        (slope,), intercept = task.regress(columns, targets, 1e3, False)
        variance = task.covariance(columns, targets, slope * columns[:, 0] + intercept, 1e3).item()
        covered.append(abs(slope - 0.7) < 1.96 * variance**0.5)
    assert np.mean(covered) == pytest.approx(0.95, abs=0.035)


def test_what_a_modality_adds_is_a_paired_loss(table):
    cohort = KidneyCohort(table.parent / "gains", table, {"resamples": 200}, predictors=["noise"], scans="scans.csv")
    cohort.make("report", models=["stacked"])
    found = read_csv(cohort.results / "summary.csv").query("subset == 'all'").set_index("metric")
    assert found.ci_low["gain_ct"] > 0.05 and abs(found["mean"]["gain_clingen"]) < 0.02
    assert "What drives the scores" in (cohort.results / "report.html").read_text()
