import numpy as np
import pandas as pd
import pytest

from oncobench.cohorts.audit import AuditRules, audit_cohort
from oncobench.cohorts.jobs import SplitRules
from oncobench.cohorts.shortcuts import find_shortcuts
from oncobench.cohorts.split import make_splits
from oncobench.cohorts.study import study_named
from oncobench.errors import InputError
from oncobench.mammography.study import ACQUISITION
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
        pixel_hash=manifest.sample_id, doubt="", **dict.fromkeys(ACQUISITION, 1)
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


def sides(manifest, inspected, **rules):
    """Each patient's side in every fold."""
    splits = make_splits(manifest, inspected, SplitRules(**rules))
    return splits.drop_duplicates(["patient_id", "fold"]).pivot(index="patient_id", columns="fold", values="split")


def test_a_split_takes_its_share_of_each_class_and_ignores_row_order():
    manifest, inspected = cohort(patients=400)
    assert sides(manifest, inspected).equals(sides(manifest[::-1], inspected))
    labels = manifest.groupby("patient_id").label.max()
    drawn = [sides(manifest, inspected, split_seed=seed)[0] for seed in range(30)]
    for side, share in (("test", 0.2), ("validation", 0.08)):
        found = np.array([(own == side).groupby(labels).mean() for own in drawn])
        assert found.mean(0) == pytest.approx([share] * 2, abs=0.01)
        # A coin toss for each patient would stray at least twice as far.
        assert (found.std(0) < 0.6 * np.sqrt(share * (1 - share) / labels.value_counts().sort_index())).all()


@pytest.mark.parametrize("rules", [{}, {"folds": 5}, {"test_share": 0.5, "validation_share": 0.3}], ids=str)
@pytest.mark.parametrize("given", [False, True])
def test_a_change_to_one_patient_moves_at_most_two_others(rules, given):
    manifest, inspected = cohort(patients=250, given=given)
    before = sides(manifest, inspected, **rules)
    for patient in np.random.default_rng(0).choice(before.index, 15, replace=False):
        own = manifest.patient_id == patient
        relabelled = manifest.assign(label=manifest.label.mask(own, 1 - manifest.label[own].max()))
        for changed in (manifest[~own], relabelled):
            after = sides(changed, inspected, **rules).drop(patient, errors="ignore")
            assert (after != before.drop(patient)).any(axis=1).sum() <= 2


def test_the_validation_share_does_not_touch_the_test_set():
    tested = [sides(*cohort(), validation_share=share)[0] == "test" for share in (0.1, 0.4)]
    assert tested[0].equals(tested[1])


def patients_table(folder, count, **more):
    table = pd.DataFrame({"patient_id": range(count), "label": np.arange(count) % 3 // 2, "age": np.arange(count) % 7})
    table.assign(**more).to_csv(folder / "p.csv", index=False)
    return folder / "p.csv"


@pytest.mark.parametrize("folds", [1, 3])
def test_a_replaced_split_is_kept_and_can_be_reused(tmp_path, folds):
    def split(count, **keys):
        return KidneyCohort(tmp_path, patients_table(tmp_path, count), predictors=["age"], folds=folds, **keys).splits

    first = read_csv(split(60, split_seed=1))
    assert not read_csv(split(60)).equals(first)
    (earlier,) = tmp_path.glob("results/test/superseded/*-splits.csv")
    reused = read_csv(split(90, splits=str(earlier)))
    assert reused.merge(first[["sample_id", "fold"]]).equals(first)
    newcomers = reused[~reused.sample_id.isin(first.sample_id)]
    assert {"train", "test"} <= set(newcomers.split) and "excluded" not in set(newcomers.split)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows.assign(fold=rows.index % 2), "has 2 folds"),
        (lambda rows: rows.assign(patient_id="x" + rows.patient_id), "none of this split's patients"),
        (lambda rows: rows.assign(format=2), "later release"),
    ],
)
def test_a_split_that_does_not_fit_is_refused(tmp_path, change, message):
    cohort = KidneyCohort(tmp_path, patients_table(tmp_path, 60), predictors=["age"])
    change(read_csv(cohort.splits)).to_csv(tmp_path / "earlier.csv", index=False)
    with pytest.raises(InputError, match=f"earlier.csv.*{message}"):
        cohort.make("split", splits=str(tmp_path / "earlier.csv"))


@pytest.mark.parametrize(("key", "value"), [("test_share", 0.5), ("horizon_days", 1825)])
def test_a_key_that_the_table_overrules_is_refused(tmp_path, key, value):
    table = patients_table(tmp_path, 60, split=["train", "test"] * 30)
    with pytest.raises(InputError, match=f"{key} would have no effect"):
        KidneyCohort(tmp_path, table, predictors=["age"], **{key: value})


@pytest.mark.parametrize(("protocol", "left_out"), [("strict", 2), ("published", 0)])
def test_copies_with_opposite_labels(protocol, left_out):
    manifest, inspected = cohort()
    pair = [manifest.index[manifest.label == 0][0], manifest.index[manifest.label == 1][-1]]
    inspected.loc[pair, "pixel_hash"] = "same"
    splits = make_splits(manifest, inspected, SplitRules(protocol))
    audit = audit_cohort(
        manifest,
        inspected,
        pd.DataFrame(columns=["note"]),
        splits,
        AuditRules(study_named("mammography"), protocol == "strict"),
    ).set_index("kind")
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
