from unicodedata import normalize

import pandas as pd
import pytest

from oncobench.cohorts.sources import mammography_table, multimodal_table
from oncobench.errors import InputError
from oncobench.storage.tables import read_csv, write_csv
from oncobench.storage.user_table import read_table

CLEAN = """path,patient_id,label,x0,y0,x1,y1
a.png,007,malignant,1.5,2,30,40
a.png,007,benign,5,6,7,8
b.png,NA,normal,,,,
"""


def read(folder, text):
    for name in ("a.png", "b.png"):
        (folder / name).touch()
    (folder / "cohort.csv").write_text(text, encoding="utf-8", newline="")
    return mammography_table.read(folder / "cohort.csv")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace("1.5", "1,5"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace("007,benign", "００７,ｂｅｎｉｇｎ"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "Our cohort, 2024\n\n" + CLEAN.replace("\n", "\n,,,,,,\n"),
        CLEAN.replace("path,patient_id,label", "Path, Patient ID ,LABEL").replace("malignant", " Malignant "),
    ],
)
def test_any_usual_way_of_saving_gives_the_same_cohort(tmp_path, text):
    index = read(tmp_path, text)
    assert index.samples[["sample_id", "patient_id", "label", "normal"]].values.tolist() == [
        ["a.png", "007", 1, 0],
        ["b.png", "NA", 0, 1],
    ]
    assert index.lesions_or_scans[["label", "x0", "y1"]].values.tolist() == [[1, 1.5, 40], [0, 5, 8]]


@pytest.mark.parametrize(("encoding", "separator"), [("cp1252", ","), ("utf-16", "\t"), ("utf-8", ";")])
@pytest.mark.parametrize("site", ["Zürich", "Hôpital Sainte-Thérèse", "§§ ½€ ñ"])
def test_excels_own_text_formats_keep_their_accents(tmp_path, encoding, separator, site):
    (tmp_path / "t.csv").write_bytes(f"id,site\r\n1,{site}\r\n".replace(",", separator).encode(encoding))
    assert read_table(tmp_path / "t.csv", ["id", "site"]).raw("site").tolist() == [normalize("NFKC", site)]


def test_an_error_in_a_workbook_is_a_gap(tmp_path):
    pd.DataFrame({"id": [1, 2, 3], "size": [4.5, "#N/A", "#DIV/0!"]}).to_excel(tmp_path / "t.xlsx", index=False)
    assert read_table(tmp_path / "t.xlsx", ["id"]).numbers("size").fillna(-1).tolist() == [4.5, -1, -1]


def test_other_headings_are_adopted_or_pointed_out(tmp_path):
    header = "path,patient_id,label,xmin,ymin,xmax,ymax,Laterality,Set,densty\n"
    index = read(tmp_path, header + "a.png,1,1,1,2,3,4,left,Train,2\nb.png,2,0,,,,,R,test,3")
    assert index.samples[["side", "split", "density"]].values.tolist() == [["L", "train", ""], ["R", "test", ""]]
    assert index.lesions_or_scans[["x0", "y0", "x1", "y1"]].values.tolist() == [[1, 2, 3, 4]]
    assert [found.summary[:25] for found in index.findings if found.severity == "warning"] == [
        "The column 'densty' was n"
    ]
    with pytest.raises(InputError, match="row 2: laterality 'both' is not one of"):
        read(tmp_path, header + "a.png,1,1,1,2,3,4,both,train,2")
    with pytest.raises(InputError, match="splits, set could each be 'split'"):
        read(tmp_path, "path,patient_id,label,splits,set\na.png,1,1,train,test")


def test_a_workbook_reads_like_its_csv(tmp_path):
    expected = read(tmp_path, CLEAN)
    pd.read_csv(tmp_path / "cohort.csv", dtype=str, na_filter=False).to_excel(
        tmp_path / "cohort.xlsx", index=False, startrow=2
    )
    assert mammography_table.read(tmp_path / "cohort.xlsx").samples.equals(expected.samples)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("label", "lable"), "'label' is missing. Did you mean 'lable'"),
        (CLEAN.replace("normal", "unsure"), "row 4: label 'unsure'"),
        (CLEAN.replace("b.png", "c.png"), "row 4: path 'c.png' does not exist"),
        (CLEAN.replace("a.png,007,benign", "a.png,008,benign"), "row 3: patient_id '008' contradicts"),
        (CLEAN.replace(",", ";").replace("1.5", "1,500"), "decimal or thousands"),
        (CLEAN.replace("5,6,7,8", "5,6,4,8"), "x1 '4' must be greater than x0"),
        (CLEAN.replace("007,benign", '"007,benign'), "quotes"),
        (CLEAN.replace("y1", "x1"), "more than once"),
        ("", "'path' is missing"),
    ],
)
def test_a_bad_table_is_refused_with_its_name_and_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=f"cohort.csv.*{message}"):
        read(tmp_path, text)


def test_unlisted_columns_reach_the_results_as_codes_only(tmp_path):
    index = read(tmp_path, "path,patient_id,label,name\na.png,1,0,Planted Name\nb.png,2,1,Other Name\n")
    assert "name" not in index.samples.to_csv(header=False).lower().replace(str(tmp_path).lower(), "")


def test_written_tables_hold_no_formula_and_read_back_unchanged(tmp_path):
    texts = ["=1+1", "@cmd", "+ve", "-x", "'=quoted", "-1.5", "007", "NA", ""]
    write_csv(pd.DataFrame({"patient_id": texts, "value": -1.0}), tmp_path / "table.csv")
    assert [line[0] for line in (tmp_path / "table.csv").read_text().splitlines()[1:6]] == ["'"] * 5
    assert read_csv(tmp_path / "table.csv").patient_id.tolist() == texts


def test_time_and_event_give_the_label_at_the_horizon(tmp_path):
    (tmp_path / "p.csv").write_text("patient_id,time,event,age\na,365,1,1\nb,366,1,1\nc,364,0,1\nd,365,0,1\ne,,1,1\n")
    samples = multimodal_table.read(tmp_path / "p.csv", ["age"], "", "binary", 365).samples
    assert samples.label.fillna(-1).tolist() == [1, 0, -1, 0, -1]
    assert samples.excluded.tolist() == ["", "", "censored before day 365", "", "no follow-up recorded"]


def test_an_outcome_cannot_be_a_predictor(tmp_path):
    with pytest.raises(InputError, match="'time' cannot be"):
        multimodal_table.read(tmp_path / "p.csv", ["age", "Time"], "", "binary", 365)


def test_real_follow_up_has_43_patients_censored_early(real_data, tmp_path):
    names = {"bcr_patient_barcode": "patient_id", "OS": "event", "OS.time": "time"}
    pd.read_csv(real_data / "follow-up/tcga_kirc_cdr.tsv", sep="\t").rename(columns=names).to_csv(
        tmp_path / "p.csv", index=False
    )
    samples = multimodal_table.read(tmp_path / "p.csv", ["gender"], "", "binary", 365).samples
    assert (len(samples), (samples.excluded == "censored before day 365").sum()) == (537, 43)
