import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest, norm
from sklearn import metrics

from oncobench.evaluation.bootstrap import Resamples, interval
from oncobench.evaluation.comparisons import compare_models, holm
from oncobench.kidney.best_epoch import best_test_epoch
from oncobench.mammography.breasts import breasts_and_exams
from oncobench.storage.tables import read_csv
from oncobench.tasks.binary import Binary
from tests.stages import KidneyCohort


def simulated(rng, patients, separation=1.2, images=4):
    """A patient's images share most of their noise."""
    owners = np.repeat(np.arange(patients), images)
    labels = (rng.random(patients) < 0.35).astype(int)[owners]
    scores = separation * (labels - 0.5) + 0.8 * rng.normal(size=patients)[owners] + 0.6 * rng.normal(size=len(owners))
    columns = {
        "patient_id": owners,
        "label": labels,
        "probability": norm.cdf(scores),
        "prediction": (scores > 0).astype(int),
    }
    return pd.DataFrame(columns).assign(sample_id=range(len(owners)))


@pytest.mark.parametrize("seed", range(10))
def test_every_resample_equals_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    table = simulated(rng, int(rng.integers(30, 80)))
    table["probability"] = table.probability.round(seed % 3 + 1)  # ties
    resamples = Resamples(table.patient_id, 3, Binary(), seed)
    found = resamples.estimate(table)
    for draw in range(4):
        drawn = table.loc[table.index.repeat(resamples.counts[table.patient_id, draw])]
        expected = {
            "auc": metrics.roc_auc_score(drawn.label, drawn.probability),
            "average_precision": metrics.average_precision_score(drawn.label, drawn.probability),
            "brier": metrics.brier_score_loss(drawn.label, drawn.probability),
            "f1": metrics.f1_score(drawn.label, drawn.prediction),
            "bacc": metrics.balanced_accuracy_score(drawn.label, drawn.prediction),
            "sensitivity": metrics.recall_score(drawn.label, drawn.prediction),
            "specificity": metrics.recall_score(drawn.label, drawn.prediction, pos_label=0),
            "positive_rate": drawn.prediction.mean(),
        }
        assert {name: found[name][draw] for name in expected} == pytest.approx(expected)
    assert (resamples.counts[:, 0] == 1).all()


def test_undefined_measures_are_not_zero():
    table = simulated(np.random.default_rng(0), 20).assign(label=0)
    found = Resamples(table.patient_id, 5, Binary()).estimate(table)
    assert np.isnan([found[name][0] for name in ("auc", "bacc", "sensitivity")] + list(interval(found["auc"]))).all()
    assert found["specificity"][0] > 0


def test_intervals_cover_the_truth_with_several_images_per_patient():
    rng, truth = (
        np.random.default_rng(0),
        {"auc": norm.cdf(1.2 / np.sqrt(2)), "bacc": norm.cdf(0.6), "sensitivity": norm.cdf(0.6)},
    )
    covered = []
    for trial in range(400):
        table = simulated(rng, 120, images=3)
        found = Resamples(table.patient_id, 500, Binary(), trial).estimate(table)
        covered.append([np.searchsorted(interval(found[name]), value) == 1 for name, value in truth.items()])
    assert all(0.92 <= share <= 0.98 for share in np.mean(covered, 0)), np.mean(covered, 0)


def test_holm():
    assert holm(pd.Series([0.04, 0.01, 0.03, 0.5])).tolist() == pytest.approx([0.09, 0.04, 0.09, 0.5])


def test_comparisons_are_paired():
    rng = np.random.default_rng(0)
    base = simulated(rng, 80)
    nudged = base.assign(probability=base.probability + 0.04 * base.label)  # far inside either model's own interval
    runs = {
        "base": [base],
        "same": [base.assign(probability=base.probability + rng.normal(0, 0.05, len(base)))],
        "nudged": [nudged],
        "part": [base[:100]],
    }
    table = (
        compare_models(runs, Resamples(base.patient_id, 500, Binary()))
        .query("metric == 'auc' and model == 'base'")
        .set_index("other")
    )
    assert table.p_holm["nudged"] < 0.01 and table.difference["nudged"] < 0
    assert table.p_holm["same"] > 0.05
    assert (table.n["part"], table.difference["part"], table.p["part"]) == (100, 0, 1)


def test_breasts_average_their_views_and_exams_take_the_worse_breast():
    images = pd.DataFrame({"sample_id": list("abcd"), "side": list("LLRR"), "exam_id": "e"})
    run = images[["sample_id"]].assign(
        patient_id="p", fold=0, label=[1, 1, 0, 0], probability=[0.9, 0.3, 0.2, 0.4], threshold=0.5
    )
    found = dict(breasts_and_exams(run, images))
    assert found["per breast"][["label", "probability", "prediction"]].values == pytest.approx(
        np.array([[1, 0.6, 1], [0, 0.3, 0]])
    )
    assert found["per exam"][["label", "probability"]].values == pytest.approx(np.array([[1, 0.6]]))


def test_the_authors_rule_takes_the_best_test_epoch():
    by_epoch = pd.DataFrame(
        {"sample_id": list("abc"), "epoch1": [0.1, 0.1, 0.1], "epoch2": [0.9, 0.6, 0.1], "epoch3": [0.9, 0.9, 0.9]}
    )
    assert best_test_epoch(by_epoch, pd.DataFrame({"sample_id": list("cab"), "label": [0, 1, 0]})) == 0.75


def test_a_small_perfect_test_set_gets_wilsons_interval():
    table = pd.DataFrame({"patient_id": range(12), "label": [1] * 4 + [0] * 8})
    table = table.assign(probability=table.label, prediction=table.label)
    found, trials = Resamples(table.patient_id, 200, Binary()).estimate(table), Binary().trials(table)
    for name, patients in (("auc", 4), ("sensitivity", 4), ("specificity", 8)):
        expected = binomtest(patients, patients).proportion_ci(method="wilson")
        assert interval(found[name], trials[name]) == pytest.approx(tuple(expected))
    assert np.isnan(interval(found["brier"])).all()


def test_intervals_cover_the_truth_on_small_easy_test_sets():
    rng, covered = np.random.default_rng(0), []
    for trial in range(300):
        table = simulated(rng, 20, separation=2.6, images=1)
        found, trials = Resamples(table.patient_id, 200, Binary(), trial).estimate(table), Binary().trials(table)
        truth = {"auc": norm.cdf(2.6 / np.sqrt(2)), "sensitivity": norm.cdf(1.3)}
        covered.append([np.searchsorted(interval(found[name], trials[name]), truth[name]) == 1 for name in truth])
    assert np.mean(covered, 0).min() > 0.92


def test_the_report_says_when_a_model_predicts_one_class(tmp_path):
    table = pd.DataFrame({"label": [0, 0, 1] * 20, "age": np.arange(60) % 7}).rename_axis("patient_id")
    table.to_csv(tmp_path / "p.csv")
    cohort = KidneyCohort(tmp_path, tmp_path / "p.csv", top={"resamples": 100}, predictors=["age"])
    tested = read_csv(cohort.splits).query("split == 'test'")[["sample_id"]]
    for name, scale in (("timid", 0.4), ("bold", 1)):
        tested.assign(probability=np.linspace(0, scale, len(tested))).to_csv(tmp_path / f"{name}.csv")
    cohort.make(
        "report", models=[{"name": name, "predictions": f"{tmp_path}/{name}.csv"} for name in ("timid", "bold")]
    )
    page = (cohort.results / "report.html").read_text()
    assert "timid predicts one class for everyone" in page and "bold predicts one" not in page
    assert "The audit looked for" in page and "no leak" not in page
