"""One patient, or one film, never lies on both sides of a split unnoticed."""

import cv2
import numpy as np
import pandas as pd
import pytest

from oncobench import read_mammogram
from oncobench.cohorts.overlap import require_disjoint
from oncobench.errors import InputError
from oncobench.storage.identifiers import plain_spelling
from oncobench.storage.tables import read_csv
from tests.stages import KidneyCohort, MammographyCohort


def patients(folder, first_ids):
    ids = [*first_ids, *(f"case{number}" for number in range(len(first_ids), 60))]
    table = pd.DataFrame({"patient_id": ids, "label": np.arange(60) % 3 // 2, "age": np.arange(60) % 7})
    folder.mkdir(exist_ok=True)
    table.assign(split=["train", "test"] * 30).to_csv(folder / "p.csv", index=False)
    return KidneyCohort(folder, folder / "p.csv", predictors=["age"])


@pytest.mark.parametrize(
    "ids", [("007", "7"), ("7.0", "7"), ("P-1", "P_1"), ("P 01", "p1"), ("A-7/2", "A7.02")], ids=str
)
def test_two_spellings_are_one_patient(tmp_path, ids):
    cohort = patients(tmp_path, ids)
    assert read_csv(cohort.splits).split[:2].tolist() == ["excluded", "test"]
    (detail,) = read_csv(cohort.audit).query("kind == 'id_spelling'").detail
    assert all(name in detail for name in ids)


def test_ids_that_merely_look_alike_stay_apart():
    assert plain_spelling(
        pd.Series(["1-12", "11-2", "112", "1.1", "1.10", "10", "1", "P1", "Q1", "é1", "ö1"])
    ).is_unique


@pytest.mark.parametrize(
    ("ids", "message"),
    [
        (["#N/A"], "row 2: patient_id '#N/A' is a spreadsheet's error"),
        (["#REF!"], "a spreadsheet's error"),
        (["1.23457E+11"], "was rounded"),
        (["1,23457e+11"], "was rounded"),
        (["01-Mar"], "turned into a date"),
        (["Unknown"], "is not known"),
        ([f"98765432101234{digit}000" for digit in range(5)], "cut to 15 digits"),
        (["P7", "P7\u200b "], "row 3: patient_id 'P7' is listed twice"),
    ],
    ids=str,
)
def test_a_lost_id_is_refused(tmp_path, ids, message):
    with pytest.raises(InputError, match=f"p.csv.*{message}"):
        patients(tmp_path, ids)


def test_ids_that_are_only_odd_pass(tmp_path):
    assert "excluded" not in set(read_csv(patients(tmp_path, ["NA", "MAR-01", "12E3", "#12a-b", "1e5"]).splits).split)


def with_a_copy(cohort, folder, others):
    """The first film again, halved, mirrored and as JPEG, under a new patient who is tested."""

    def change(table):
        film = 255 * read_mammogram(cohort.path.parent / table.path[0])[:, ::-1]
        cv2.imwrite(
            str(folder / "data/again.jpg"), cv2.resize(film, None, fx=0.7, fy=0.7, interpolation=cv2.INTER_AREA)
        )
        again = table[:1].assign(path="again.jpg", patient_id="someone-else", split="test")[
            ["path", "patient_id", "label", "split"]
        ]
        return pd.concat([others(table), again])

    return cohort.edited(folder, change)


def test_a_film_saved_again_is_held_out_with_its_twin(few_phantoms, tmp_path):
    def split(table):
        return table.assign(split=np.where(table.index // 2 % 3 == 2, "test", "train"))

    cohort = with_a_copy(few_phantoms, tmp_path, split)
    assert read_csv(cohort.splits).query("split == 'excluded'").patient_id.tolist() == ["phantom-00000"] * 2
    audit = read_csv(cohort.audit).set_index("kind")
    assert audit.detail["duplicate_pixels"].endswith("phantom-00000, someone-else")
    assert "re-saved images" in audit.summary["checks"]


def test_a_lender_may_not_know_a_copy_or_another_spelling(few_phantoms, tmp_path):
    copied = with_a_copy(few_phantoms, tmp_path / "copy", lambda table: table[:0])
    respelt = few_phantoms.edited(tmp_path / "ids", lambda table: table[2:4].assign(patient_id="PHANTOM_0"))
    for cohort, message in ((copied, r"images or scans \(patients someone-else\)"), (respelt, "patient IDs")):
        with pytest.raises(InputError, match=f"share {message}"):
            pair = cohort, few_phantoms
            require_disjoint(
                [own.manifest for own in pair], [own.store.inspected for own in pair], tmp_path / "ok.json"
            )


def test_ids_that_match_by_chance_can_be_accepted_but_shared_pixels_cannot(few_phantoms, tmp_path):
    def check(*pair):
        files = [own.manifest for own in pair], [own.store.inspected for own in pair]
        require_disjoint(*files, tmp_path / "ok.json", ["patient_id"])

    first = few_phantoms.edited(tmp_path / "first", lambda table: table[:2])
    check(first, few_phantoms.edited(tmp_path / "other", lambda table: table[2:4].assign(patient_id="phantom-00000")))
    with pytest.raises(InputError, match="share images"):
        check(first, few_phantoms)


@pytest.mark.parametrize("name", ["mini-mias", "cbis-mass"])
def test_no_two_real_films_are_taken_for_copies(real_data, tmp_path, name):
    cohort = MammographyCohort(tmp_path, real_data / name / "cohort.csv", image_size=[64, 32])
    assert {"duplicate_pixels", "conflicting_labels", "id_spelling"}.isdisjoint(read_csv(cohort.audit).kind)


def test_no_phantoms_lesion_is_taken_for_text(phantoms):
    assert not phantoms.images.with_text


def test_a_burnt_in_name_is_flagged_and_reaches_no_model_or_report(few_phantoms, tmp_path):
    def write_on_the_training_films(table):
        table = table.assign(split=np.where(table.index // 2 % 3 == 0, "test", "train"))
        for row in table.index[table.split == "train"][::2]:
            film = (255 * read_mammogram(tmp_path / "data" / table.path[row])).astype(np.uint8)
            cv2.putText(film, "JANE ROE", (15 if table.side[row] == "L" else 135, 200), 0, 0.9, 255, 2)
            table.loc[row, "path"] += ".png"
            cv2.imwrite(str(tmp_path / "data" / table.path[row]), film)
        return table

    cohort = few_phantoms.edited(tmp_path, write_on_the_training_films)
    marked = {sample for sample in cohort.images.images.index if sample.endswith(".png")}
    assert len(cohort.images.with_text & marked) >= 18 and cohort.images.with_text <= marked
    assert read_csv(cohort.audit).query("kind == 'burnt_in_text'")["count"].tolist() == [len(cohort.images.with_text)]
    assert {len(np.unique(cohort.images.shareable(sample))) for sample in cohort.images.with_text} == {2}
    model, data = cohort.build("protopnet")
    model.eval().project(data, distinct=False)
    assert not data.train.with_text[model.source_rows].any()
    model.source_rows[0] = int(data.train.with_text.argmax())
    model.finish(data)
    assert not model.pictures[0].any() and model.pictures[1].any()
