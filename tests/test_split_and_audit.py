import numpy as np
import pandas as pd
import pytest

from oncobench.cohorts.audit import ACQUISITION, audit_cohort
from oncobench.cohorts.shortcuts import find_shortcuts
from oncobench.cohorts.split import SplitRules, make_splits
from oncobench.errors import InputError
from oncobench.storage.tables import read_csv
from tests.stages import KidneyCohort


def cohort(seed=0, patients=100, given=False):
    rng = np.random.default_rng(seed)
    owners = np.repeat(np.arange(patients), rng.integers(1, 5, patients))
    manifest = pd.DataFrame(
        {"sample_id": [f"s{n}" for n in range(len(owners))], "patient_id": [f"p{n}" for n in owners], "excluded": ""}
    )
    manifest["label"] = ((rng.random(patients) < 0.4)[owners] & (rng.random(len(owners)) < 0.7)).astype(int)
    manifest["split"] = np.where(owners % 4 == 0, "test", "train") if given else ""
    return manifest, manifest[["sample_id", "excluded"]].assign(
        pixel_hash=manifest.sample_id, **dict.fromkeys(ACQUISITION, 1)
    )


@pytest.mark.parametrize("seed", range(20))
def test_no_patient_or_picture_is_in_two_splits(seed):
    rng = np.random.default_rng(seed)
    manifest, inspected = cohort(seed, int(rng.integers(40, 150)), given=seed % 2)
    inspected.loc[rng.choice(len(inspected), 12, replace=False), "pixel_hash"] = list("aabbccddeeff")
    if seed % 2:
        manifest.loc[rng.choice(len(manifest), 5), "split"] = "test"
    folds = int(rng.choice([1, 3, 5]))
    splits = make_splits(manifest, inspected, SplitRules(folds=folds, split_seed=seed)).merge(
        inspected[["sample_id", "pixel_hash"]]
    )
    kept = splits[splits.split != "excluded"]
    assert len(splits) == folds * len(manifest)
    assert ((splits.split == "excluded") == (splits.reason != "")).all()
    for key in ("patient_id", "pixel_hash"):
        assert kept.groupby(["fold", key]).split.nunique().max() == 1
    assert (
        kept.merge(manifest[["sample_id", "label"]]).groupby(["fold", "split"]).label.nunique().tolist()
        == [2] * 3 * folds
    )
    if folds > 1:
        assert sorted(kept.sample_id[kept.split == "test"]) == sorted(set(kept.sample_id))


def test_a_split_is_stratified_and_ignores_row_order():
    manifest, inspected = cohort(patients=400)
    splits = make_splits(manifest, inspected, SplitRules()).set_index("sample_id").split
    assert splits.equals(
        make_splits(manifest[::-1], inspected, SplitRules()).set_index("sample_id").split[splits.index]
    )
    patients = manifest.assign(split=splits.to_numpy()).groupby("patient_id").agg({"label": "max", "split": "first"})
    assert (patients.split == "test").groupby(patients.label).mean().tolist() == pytest.approx([0.2, 0.2], abs=0.01)


@pytest.mark.parametrize(("protocol", "left_out"), [("strict", 2), ("published", 0)])
def test_copies_with_opposite_labels(protocol, left_out):
    manifest, inspected = cohort()
    pair = [manifest.index[manifest.label == 0][0], manifest.index[manifest.label == 1][-1]]
    inspected.loc[pair, "pixel_hash"] = "same"
    splits = make_splits(manifest, inspected, SplitRules(protocol))
    audit = audit_cohort(manifest, inspected, pd.DataFrame(columns=["note"]), splits, protocol).set_index("kind")
    assert (splits.split == "excluded").sum() == left_out
    assert audit["count"][["duplicate_pixels", "conflicting_labels"]].tolist() == [2, 2]
    assert manifest.patient_id[pair[0]] in audit.detail["duplicate_pixels"]
    assert manifest.patient_id[pair[0]] not in audit.summary["duplicate_pixels"]


def noise(rng, count):
    return pd.DataFrame(
        {
            "number": rng.normal(size=count),
            "gappy": np.where(rng.random(count) < 0.05, np.nan, rng.integers(0, 5, count)),
            "word": rng.choice(list("abcdefghijklmnopqrst"), count),
            "unique": [f"u{n}" for n in range(count)],
        }
    )


def test_noise_rarely_raises_an_alarm():
    rng = np.random.default_rng(0)
    alarms = [
        bool(find_shortcuts(noise(rng, count), (rng.random(count) < 0.2).astype(int), set()))
        for count in rng.integers(30, 600, 150)
    ]
    assert sum(alarms) <= 1


def test_planted_shortcuts_are_found_and_an_honest_predictor_is_not():
    rng = np.random.default_rng(1)
    labels = (rng.random(600) < 0.15).astype(int)
    columns = noise(rng, 600).assign(
        stage=np.digitize(1.5 * labels + rng.normal(size=600), [0, 1, 2]),
        gap=np.where((labels == 1) & (rng.random(600) < 0.2), np.nan, 1.0),
        days=np.where(labels == 1, rng.uniform(0, 365, 600), rng.uniform(365, 3000, 600)),
        cause=[f"{label}-{rng.integers(4)}" for label in labels],
        site=np.where(rng.random(600) < 0.3 + 0.45 * labels, "a", "b"),
    )
    found = {
        shortcut.column: shortcut.gives_away
        for shortcut in find_shortcuts(columns, labels, {"stage", "gap", "days", "cause"})
    }
    assert found == {"gap": True, "days": True, "cause": True, "site": False}


@pytest.mark.parametrize(
    ("keys", "stops"),
    [({}, True), ({"accept": ["Leak"]}, False), ({"protocol": "published"}, False), ({"predictors": ["age"]}, False)],
)
def test_a_giveaway_stops_training_until_dropped_or_accepted(tmp_path, keys, stops):
    labels = np.arange(200) % 5 == 0
    pd.DataFrame(
        {"patient_id": range(200), "label": labels.astype(int), "age": np.arange(200) % 7, "leak": labels * 3}
    ).to_csv(tmp_path / "p.csv", index=False)
    cohort = KidneyCohort(tmp_path, tmp_path / "p.csv", **{"predictors": ["age", "leak"]} | keys)
    assert read_csv(cohort.audit).query("kind == 'shortcut'").severity.tolist() == ["stop" if stops else "warning"]
    if stops:
        with pytest.raises(InputError, match="leak.*gives the label away"):
            cohort.approve()
    else:
        cohort.approve()
        assert read_csv(cohort.blinded).query("split == 'test'").label.isna().all()
