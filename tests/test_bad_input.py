"""Through Snakemake and the command line, a mistake gives one message and no traceback."""

import shutil

import pytest

from oncobench.cohorts.overlap import require_disjoint
from oncobench.errors import InputError
from oncobench.storage.tables import read_csv
from tests.commands import oncobench, snakemake, write_config


def one_class_test_set(table):
    return table.assign(split=(table.label == "normal").map({True: "test", False: "train"}))


@pytest.mark.parametrize(
    ("change", "keys", "message"),
    [
        (
            lambda table: table.replace("images/00001-CC.dcm", "lost.dcm"),
            {},
            "cohort.csv, row 4: path 'lost.dcm' does not exist",
        ),
        (lambda table: table.drop(columns="patient_id"), {}, "cohort.csv: the column 'patient_id' is missing"),
        (lambda table: table.replace("benign", "unsure"), {}, "label 'unsure' is not one of"),
        (one_class_test_set, {}, "The test split has no positive sample"),
        (lambda table: table, {"flods": 2}, "Did you mean 'folds'?"),
    ],
)
def test_one_clear_message(few_phantoms, tmp_path, change, keys, message):
    shutil.copytree(few_phantoms.path.parent, tmp_path / "data")
    change(read_csv(few_phantoms.path)).to_csv(tmp_path / "data/cohort.csv", index=False)
    write_config(
        tmp_path, run="mine", cohorts={"mine": {"like": "demo-mammography", "path": "cohort.csv", "shards": 1} | keys}
    )
    output = snakemake(tmp_path, ok=False)
    assert output.count(message) == 1
    assert "Traceback" not in output and ", in " not in output


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows[rows.split == "test"][1:], "1 test samples have no probability"),
        (lambda rows: rows, "is a training sample here"),
        (lambda rows: rows.assign(probability=70), "not between 0 and 1"),
        (lambda rows: rows.assign(label=1), "differs from the cohort's"),
    ],
)
def test_external_predictions_are_checked_against_the_split(few_phantoms, tmp_path, change, message):
    change(read_csv(few_phantoms.splits).assign(probability=0.5)).to_csv(tmp_path / "theirs.csv", index=False)
    with pytest.raises(InputError, match=f"theirs.csv.*{message}"):
        few_phantoms.make("predict", models=[{"name": "theirs", "predictions": str(tmp_path / "theirs.csv")}])


@pytest.mark.parametrize(("prefix", "shared"), [("", "patient IDs"), ("renamed-", "images")])
def test_a_borrowed_model_must_not_know_the_patients(few_phantoms, tmp_path, prefix, shared):
    cohorts = [
        few_phantoms.edited(tmp_path, lambda table: table.assign(patient_id=prefix + table.patient_id)),
        few_phantoms,
    ]
    for cohort in cohorts:
        cohort.approve()
    with pytest.raises(InputError, match=f"share {shared}"):
        require_disjoint(
            [cohort.blinded for cohort in cohorts],
            [cohort.store.inspected for cohort in cohorts],
            tmp_path / "checked.json",
        )


def test_init_keeps_existing_files_and_doctor_finds_a_missing_path(tmp_path):
    write_config(tmp_path, run="cmmd")
    assert "kept    config.yaml" in oncobench(tmp_path, "init")
    assert (tmp_path / "data/mammograms.csv").exists()
    output = oncobench(tmp_path, "doctor", ok=False)
    assert [line for line in output.splitlines() if line.startswith("PROBLEM")] == [
        "PROBLEM data of cmmd: data/cmmd does not exist"
    ]
    assert "not a model folder" in oncobench(tmp_path, "predict", "data", "config.yaml", ok=False)
