"""Predictors as clinicians type them: each is read as meant, refused by row, or named in the audit."""

import numpy as np
import pandas as pd
import pytest

from oncobench.cohorts.sources.predictors import read_predictor
from oncobench.errors import InputError
from oncobench.storage.tables import read_csv
from oncobench.storage.user_table import read_table
from tests.stages import KidneyCohort

GAP = None


def read(folder, cells, separator=",", like=None):
    pd.DataFrame({"value": cells}).rename_axis("id").to_csv(folder / "t.csv", sep=separator)
    return read_predictor(read_table(folder / "t.csv", ["id", "value"]), "value", like)


@pytest.mark.parametrize(
    ("cells", "values", "how"),
    [
        (["4.5 cm", "3cm", "6", "5.5 CM"], [4.5, 3, 6, 5.5], "numbers in cm"),
        (["4.5 x10^9/L", "6"], [4.5, 6], "numbers in x10^9/l"),
        (["12%", "7 %", "−1.5%"], [12, 7, -1.5], "numbers in %"),
        (["61 years", "1 year", "58"], [61, 1, 58], "numbers in year"),
        (["3.2 ng/mL", "<0.1 ng/mL", ">= 100", "1e-2"], [3.2, 0.1, 100, 0.01], "numbers in ng/ml, with values such"),
        (["[Not Applicable]", "[Unknown]", "not done", "n.d.", "#DIV/0!", ".", "4"], [GAP] * 6 + [4], "numbers"),
        (["2020-01-01", "2021-07-02 08:30:00", ""], [2020, 2021.498, GAP], "dates"),
        (["01/01/2020", "31.12.2020"], [2020, 2020.999], "dates"),
        (["01/01/2020", "12/31/2020"], [2020, 2020.999], "dates"),
        (["1 Jan 2020", "2 July 2021", "May 1, 2022"], [2020, 2021.498, 2022.329], "dates"),
        (["+", "-", "", "–", "++"], ["+", "-", GAP, "-", "++"], "words"),
        (["0", "1+", "2+", "3+"], ["0", "1+", "2+", "3+"], "words"),
        (["left", "-", "Right"], ["left", GAP, "right"], "words"),
        (["1", "2.0", "3a", "4"] * 3, ["1", "2", "3a", "4"] * 3, "words"),
        (["0", "1-3", ">3"] * 3, ["0", "1-3", ">3"] * 3, "words"),
    ],
    ids=str,
)
def test_a_column_is_read_as_meant(tmp_path, cells, values, how):
    reading = read(tmp_path, cells)
    assert reading.how.startswith(how)
    assert [GAP if pd.isna(value) else value for value in reading.values] == pytest.approx(values, abs=1e-3)


def test_decimal_commas_go_with_units(tmp_path):
    assert read(tmp_path, ["4,5 cm", "<0,1", "3"], ";").values.tolist() == [4.5, 0.1, 3]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["4.5 cm", "5 cm", "45 mm"], "row 4: value '45 mm' has another unit"),
        (["0.1", "0.3", "12%", "0.2"], "row 4: value '12%' is far from the numbers without a unit"),
        (["61", "58", "sixty", "70"], "row 4: value 'sixty' is not a number"),
        (["4.5", "4.5 x 3", "6"], "row 3: value '4.5 x 3'"),
        (["4.5", "6", "4 to 5"], "row 4: value '4 to 5' holds more than one number"),
        (["1,200", "900", "800"], "row 2: value '1,200' is not a plain number"),
        (["01/02/2020", "03/04/2020"], "row 2: value '01/02/2020' could have the day or the month first"),
        (["13/02/2020", "02/13/2020", "14/02/2020"], "row 3: value '02/13/2020' is not a date like the others"),
        (["13/02/20", "14/02/20"], "year of four digits"),
    ],
    ids=str,
)
def test_what_is_ambiguous_is_refused_by_row(tmp_path, cells, message):
    with pytest.raises(InputError, match=f"t.csv, .*{message}"):
        read(tmp_path, cells)


def test_new_patients_are_read_as_the_model_learnt(tmp_path):
    assert read(tmp_path, ["-", "-"], like=["+", "-"]).values.tolist() == ["-", "-"]
    assert read(tmp_path, ["2", "4"], like=["2", "3a", "4"]).values.tolist() == ["2", "4"]
    assert read(tmp_path, ["4 cm"], like=True).values.tolist() == [4]


def cohort_with(folder, risks, **columns):
    """Of the 60 patients with each `kind`, the given share died."""
    labels = np.concatenate([np.arange(60) < 60 * risk for risk in risks.values()]).astype(int)
    table = pd.DataFrame({"label": labels, "kind": np.repeat(list(risks), 60), **columns})
    table["split"] = np.resize(["train", "test", "train"], len(table))
    table.rename_axis("patient_id").to_csv(folder / "p.csv")
    return KidneyCohort(folder, folder / "p.csv", predictors=["kind", *columns]), table


@pytest.mark.parametrize(("model", "key"), [("logistic", "columns"), ("stacked", "risk_factors")])
def test_words_have_no_order(tmp_path, model, key):
    risks = {"low": 0.1, "medium": 0.5, "high": 0.8}
    cohort, table = cohort_with(tmp_path, risks)
    run = cohort.predict(cohort.train(model, **{key: ["kind"]}))
    found = run.probability.groupby(table.kind[run.patient_id.astype(int)].to_numpy()).mean()
    assert found[list(risks)].tolist() == pytest.approx(list(risks.values()), abs=0.12)


def test_the_audit_says_how_each_predictor_was_read_and_none_vanishes(tmp_path):
    more = {"size": "4 cm", "notes": [f"note {'x' * row}" for row in range(120)], "sex": ["f", "m"] * 59 + ["m", "x"]}
    cohort, _ = cohort_with(tmp_path, {"a": 0.3, "b": 0.5}, **more)
    audit = read_csv(cohort.audit)
    assert audit.summary[audit.kind == "predictors"].tolist() == [
        "Read as words: kind, notes, sex. Read as numbers in cm: size."
    ]
    weak = audit[audit.kind == "predictor"]
    assert dict(zip(weak.summary.str.extract(r"(\w+)")[0], weak.severity, strict=True)) == {
        "notes": "stop",
        "size": "warning",
        "sex": "warning",
    }
