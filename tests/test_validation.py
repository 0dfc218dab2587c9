"""Ways to validate a model: by site, by date, elsewhere, tuned, with the test set sealed, and against a column."""

import datetime

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from oncobench.commands.predict import predict
from oncobench.errors import InputError
from oncobench.storage.tables import read_csv
from tests.commands import snakemake, write_config
from tests.patients import PREDICTORS, followed
from tests.stages import run_target

TASKS = pytest.mark.parametrize("task", ["binary", "survival"])


def run(folder, table, step="metrics", away=None, **keys):
    """`away` holds the table and keys of a second cohort."""
    folder.mkdir(exist_ok=True)
    table.to_csv(folder / "home.csv", index=False)
    home = {"source": "multimodal-table", "path": "home.csv", "predictors": PREDICTORS, "models": ["logistic"]}
    cohorts = {"home": home | {"horizon_days": 730} | keys}
    if away:
        away.pop("table").to_csv(folder / "away.csv", index=False)
        borrowed = [{"name": "logistic", "trained_on": "home"}]
        cohorts["away"] = {"source": "multimodal-table", "path": "away.csv", "models": borrowed} | away
    top = {"data": str(folder), "results": str(folder / "results"), "seeds": 8, "resamples": 100}
    return run_target(top | {"run": list(cohorts), "cohorts": cohorts}, step)


def summary(folder, metric, subset="all"):
    table = read_csv(folder / "results/summary.csv")
    return table[(table.metric == metric) & (table.subset == subset)].set_index("model")


@TASKS
def test_a_planted_site_effect_shows_in_random_folds_and_not_with_sites_left_out(tmp_path, task):
    rng, table = np.random.default_rng(0), followed(900)
    table["site"] = pd.qcut(table["size"], 9, labels=False)  # so sites differ in outcome
    for site in range(9):
        table[f"stain{site}"] = (table.site == site) + rng.normal(0, 0.1, 900)
    keys, lead = (
        {"task": task, "predictors": list(table.filter(like="stain"))},
        {"binary": "auc", "survival": "c_index"}[task],
    )
    run(tmp_path, table, folds=5, **keys)
    assert summary(tmp_path, lead)["mean"].item() > 0.68
    run(tmp_path, table, "report", split_by="site", **keys)
    assert summary(tmp_path, lead)["mean"].item() == pytest.approx(0.5, abs=0.06)
    sides = read_csv(tmp_path / "results/home/splits.csv").merge(table).query("split != 'excluded'")
    assert ((sides.split == "test") == (sides.fold == sides.site)).all() and sides.fold.nunique() == 9
    assert (tmp_path / "results/figures/home-forest.pdf").exists()


def test_a_split_by_date_through_snakemake(tmp_path):
    dates = pd.Series(pd.date_range("2018-01-01", periods=200, freq="3D"))
    table = followed(200).assign(Diagnosed=dates.dt.strftime("%d.%m.%Y").mask(dates.index == 0))
    table.to_csv(tmp_path / "p.csv")
    keys = {"source": "multimodal-table", "path": "p.csv", "predictors": PREDICTORS}
    by = {"column": "diagnosed", "test_from": datetime.date(2019, 1, 2)}
    write_config(tmp_path, run="dated", data=".", cohorts={"dated": keys | {"split_by": by}})
    snakemake(tmp_path, "split")
    sides = read_csv(tmp_path / "results/dated/splits.csv")
    assert (sides.split == "test").equals(dates >= "2019-01-02") and "no value for diagnosed" in sides.reason[0]
    for start, words in (("2030-01-01", "leaves one side empty"), ("1/2/2019", "neither a number nor a date")):
        with pytest.raises(InputError, match=words):
            run(tmp_path, table, "split", split_by=by | {"test_from": start})
    with pytest.raises(InputError, match="test_from"):
        run(tmp_path, table, "split", split_by="diagnosed")


def with_spoiled_test_outcomes():
    table = followed(400).assign(split=np.where(np.arange(400) % 4, "train", "test"))
    spoiled, tested = table.copy(), table.split == "test"
    spoiled.loc[tested, ["time", "event"]] = table.loc[tested, ["time", "event"]].to_numpy()[::-1]
    return table, spoiled


def test_test_outcomes_change_no_prediction_and_no_tuned_choice(tmp_path):
    tuned = {"name": "tuned", "model": "clingen", "params": {"epochs": 3}, "tune": {"rate": [0.0, 0.003, 1e-7]}}
    models = ["cox", "stacked", tuned, {"name": "size", "column": "size"}]
    for name, table in zip("ab", with_spoiled_test_outcomes(), strict=True):
        run(tmp_path / name, table, "predict", models=models, validation_share=0.3)
    for model in ("cox", "stacked", "tuned", "size"):
        honest, blind = (read_csv(tmp_path / name / f"results/home/{model}/seed8/predictions.csv") for name in "ab")
        scores = ["risk_score", "probability", "prediction", "threshold"]
        assert honest[scores].equals(blind[scores]) and not honest.time.equals(blind.time)
    honest, blind = (read_csv(tmp_path / name / "results/home/tuned/seed8/tuning.csv") for name in "ab")
    assert honest.equals(blind) and honest.param_rate[honest.chosen == 1].tolist() == [0.003]


def test_each_fold_keeps_the_candidate_that_its_validation_patients_chose(tmp_path):
    choices = [["noise"], ["sex"], ["sex", "noise"]]
    keys = {"folds": 4, "models": [{"name": "logistic", "tune": {"columns": choices}}]}
    run(tmp_path, followed(300), "report", **keys)
    folder = tmp_path / "results/home/logistic/seed8"
    tuning, found = read_csv(folder / "tuning.csv"), read_csv(folder / "predictions.csv")
    chosen = tuning[tuning.chosen == 1].set_index("fold")
    assert chosen.score.equals(tuning.groupby("fold").score.max()) and chosen.candidate.nunique() > 1
    for fold, candidate in chosen.candidate.items():
        predict(
            folder / f"candidate{candidate}/model", [tmp_path / "home.csv"], tmp_path / "new.csv", None, fold, "", "cpu"
        )
        own, alone = found[found.fold == fold], read_csv(tmp_path / "new.csv").set_index("patient_id")
        assert alone.probability[own.patient_id].tolist() == pytest.approx(own.probability.tolist())
    assert [job.rule for job in run(tmp_path, followed(300), "report", **keys)] == ["index_dataset"]
    with pytest.raises(InputError, match="too few validation patients"):
        run(tmp_path, followed(300), validation_share=0, **keys)


def test_a_sealed_test_set_leaves_no_trace_and_opening_it_retrains_nothing(tmp_path):
    tables = with_spoiled_test_outcomes()
    for name, table in zip("ab", tables, strict=True):
        run(tmp_path / name, table, "report", score_on="validation")
    for file in (
        "summary.csv",
        "home/audit.csv",
        "home/logistic/seed8/predictions.csv",
        "tables/home-characteristics.csv",
    ):
        assert (tmp_path / "a/results" / file).read_text() == (tmp_path / "b/results" / file).read_text()
    sides = read_csv(tmp_path / "a/results/home/splits.csv")
    scored = read_csv(tmp_path / "a/results/home/logistic/seed8/predictions.csv").sample_id
    assert set(scored) == set(sides.sample_id[sides.split == "validation"])
    assert "test set sealed" in (tmp_path / "a/results/report.html").read_text()
    assert "train_kidney" not in [job.rule for job in run(tmp_path / "a", tables[0])]
    assert summary(tmp_path / "a", "c_index").n.item() == 100
    with pytest.raises(InputError, match="none can be sealed"):
        run(tmp_path, tables[0], score_on="validation", folds=3)


@TASKS
def test_an_external_cohort_is_scored_whole_on_its_lenders_terms(tmp_path, task):
    elsewhere = followed(150, seed=1).assign(rating=lambda table: table["size"] // 10)
    models = [{"name": "logistic", "trained_on": "home"}, {"name": "rating", "column": "rating"}]
    away = {"table": elsewhere, "models": models}
    run(tmp_path, followed(300), "report", away, task=task, test_share=0, validation_share=0)
    known = 150 if task == "survival" else ((elsewhere.time >= 730) | (elsewhere.event == 1)).sum()
    found = summary(tmp_path, "auc")
    assert found.n.tolist() == [known] * 2 and (found["mean"] > 0.6).all()
    assert summary(tmp_path, "brier")["mean"].isna().tolist() == [False, True]
    assert "size" in read_csv(tmp_path / "results/tables/away-against-home.csv").Characteristic.tolist()


@pytest.mark.parametrize(
    ("change", "keys", "words"),
    [
        ({}, {"horizon_days": 365}, "same horizon_days"),
        ({}, {"task": "binary"}, "has the task binary, but home trained its models for survival"),
        ({"size": lambda table: table["size"] / 10}, {}, "'size' is usually about 4.03 here .* another unit"),
        ({"size": lambda table: table["size"].astype(str) + " ml"}, {}, "'size' is in ml here and in mm there"),
        ({"sex": lambda table: table.sex.str[0]}, {}, "'sex' mostly has values here"),
    ],
)
def test_an_external_cohort_that_means_other_things_is_refused(tmp_path, change, keys, words):
    home = followed(100).assign(size=lambda table: table["size"].astype(str) + " mm")
    with pytest.raises(InputError, match=words):
        run(tmp_path, home, "predict", {"table": followed(100, seed=1).assign(**change)} | keys)


def test_a_radiologists_rating_and_subgroups_of_mammograms(few_phantoms, tmp_path):
    def rated(table):
        noise = np.random.default_rng(0).integers(3, size=len(table))
        rating = np.array(["2", "4a", "4B", "4c", "5"])[noise + 2 * (table.label == "malignant")]
        return table.assign(**{"BI-RADS": np.where(table.index == 0, "", rating)}, age=40 + table.index // 2)

    models = [{"name": "reader", "column": "BI-RADS"}]
    cohort = few_phantoms.edited(tmp_path, rated, models=models, subgroups=["Age"], split_by="site")
    cohort.make("report")
    table, found = read_csv(cohort.path)[1:], read_csv(cohort.results / "test/reader/seed8/predictions.csv")
    ranks = table["BI-RADS"].str.lower().rank()
    assert found.set_index("sample_id").risk_score[table.path].rank().tolist() == ranks.tolist()
    north = summary(tmp_path, "auc", "site: north")["mean"].item()
    assert north == pytest.approx(
        roc_auc_score((table.label == "malignant")[table.site == "north"], ranks[table.site == "north"])
    )
    assert summary(tmp_path, "auc", "age: over 54.5").n.item() == 30
    with pytest.raises(InputError, match="must hold numbers"):
        cohort.make("predict", models=[{"name": "reader", "column": "view"}])


def test_net_benefit_is_compared_only_on_the_same_patients(tmp_path):
    table = followed(300)
    table["rating"] = table["size"].where(table.index % 2 == 0)
    run(tmp_path, table, "report", models=["cox", {"name": "rated", "column": "rating"}])
    assert read_csv(tmp_path / "results/tables/home-net-benefit.csv").Model.tolist() == ["cox", "treat all"]
    charts = {
        name: (tmp_path / f"results/figures/home-{name}.svg").read_text() for name in ("calibration", "decision-curve")
    }
    assert ">rated<" in charts["calibration"] and ">rated<" not in charts["decision-curve"]
