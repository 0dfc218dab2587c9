"""One small run of both studies through Snakemake, and everything that is checked on its results."""

import os
import re
import shutil
import zipfile
from collections import Counter

import pandas as pd
import pytest
from playwright.sync_api import sync_playwright
from sklearn.metrics import f1_score, roc_auc_score

from oncobench.cohorts.phantoms.mammograms import write_mammograms
from oncobench.storage.tables import read_csv
from tests.commands import call, copy_workflow, oncobench, planned, snakemake, write_config
from tests.project import COHORTS, CONFIG, FORMULA, SHORT, with_cohort, write_project


@pytest.fixture(scope="module")
def workflow(tmp_path_factory):
    return copy_workflow(tmp_path_factory.mktemp("code"))


@pytest.fixture(scope="module")
def finished(tmp_path_factory, workflow):
    folder = tmp_path_factory.mktemp("run") / "mes données"
    write_project(folder)
    snakemake(folder, workflow=workflow)
    return folder


@pytest.fixture
def editable(finished):
    """Edits a file for one test, then restores it with its time."""
    originals = {}

    def edit(path, change):
        originals.setdefault(path, (path.read_bytes(), path.stat()))
        change(path)

    yield edit
    for path, (content, status) in originals.items():
        path.write_bytes(content)
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def test_metrics_follow_from_the_predictions(finished):
    metrics = (
        read_csv(finished / "results/metrics.csv")
        .query("subset == 'all'")
        .set_index(["cohort", "model", "metric"])
        .value
    )
    for cohort, model in metrics.index.droplevel(2).unique():
        run = read_csv(finished / f"results/{cohort}/{model}/seed8/predictions.csv")
        assert set(run.sample_id) == set(
            read_csv(finished / f"results/{cohort}/splits.csv").query("split == 'test'").sample_id
        )
        assert metrics[cohort, model, "auc"] == pytest.approx(roc_auc_score(run.label, run.probability))
        assert metrics[cohort, model, "f1"] == pytest.approx(f1_score(run.label, run.prediction))
    assert metrics["kidney", "own", "bacc_best_test_epoch"] >= metrics["kidney", "own", "bacc"]
    assert metrics["breast", "own", "iou10"] >= metrics["breast", "own", "iou1"]


def test_nothing_identifying_is_in_the_report_or_a_model_folder(finished):
    results = finished / "results"
    for file in [
        *results.rglob("report.html"),
        *results.glob("tables/*"),
        *(file for file in results.glob("*/*/*/model/**/*") if file.is_file()),
    ]:
        assert not re.search(rb"phantom-\d|\.dcm|cohort\.csv|donn\xc3\xa9es", file.read_bytes()), file
    for file in (file for file in results.rglob("*") if file.is_file()):
        assert not re.search(rb"Synthetic\^Phantom|19500101|[Pp]lanted", file.read_bytes()), file


def test_odd_text_stays_text(finished):
    results = finished / "results"
    page, latex = (results / "report.html").read_text(), (results / "tables/breast-subgroups.tex").read_text()
    assert "&lt;img src=x" in page and "&lt;img_src=x" in page and "<img src=x" not in page
    assert r"\$\textbackslash{}input\{x\}\$(ls)" in latex.replace(r"\allowbreak{}", "")
    cells = pd.concat([pd.read_csv(file, dtype=str, header=None).stack() for file in results.rglob("*.csv")])
    assert (cells == f"'{FORMULA}").any() and not cells.str.startswith("=").any()


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])


@pytest.fixture
def page(finished, browser):
    """The report, which may ask for nothing outside itself and log no error."""
    problems, address = [], (finished / "results/report.html").as_uri()
    opened = browser.new_page(viewport={"width": 1280, "height": 800})
    opened.on("console", lambda message: problems.append(message.text))
    opened.on("pageerror", problems.append)
    opened.on("request", lambda asked: asked.url.startswith((address, "data:")) or problems.append(asked.url))
    opened.goto(address)
    yield opened
    opened.close()
    assert problems == []


def test_every_picture_loads_and_enlarges_and_every_link_leads_somewhere(page):
    widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert len(widths) > 10 and all(widths) and page.locator(".zoom img").count() == len(widths)
    assert page.evaluate("[...document.querySelectorAll('a[href^=\"#\"]')].every(a => document.querySelector(a.hash))")
    picture = page.locator(".charts img").first
    small = picture.bounding_box()
    picture.click()
    assert picture.bounding_box()["height"] > 1.5 * small["height"]
    page.mouse.click(600, 400)
    assert picture.bounding_box()["height"] == small["height"]


def test_tables_are_saved_as_numbers_and_figures_as_vectors(page, finished):
    def saved(name):
        with page.expect_download() as download:
            page.locator(f"a[download='{name}']").click()
        return download.value.path()

    table, summary = pd.read_csv(saved("kidney-results.csv")), read_csv(finished / "results/kidney/summary.csv")
    expected = summary.query("subset == 'all' and metric == 'auc'")[["mean", "ci_low"]].to_numpy()
    assert table[["AUC", "AUC ci_low"]][:2].to_numpy() == pytest.approx(expected)
    assert saved("kidney-roc.pdf").read_bytes().startswith(b"%PDF")
    assert (
        "Sensitivity" in saved("kidney-roc.svg").read_text() and "longtable" in saved("kidney-results.tex").read_text()
    )


def test_the_page_fits_a_phone_and_its_charts_stay_readable(page):
    page.set_viewport_size({"width": 375, "height": 700})
    page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    charts = "[...document.images].filter(image => image.src.startsWith('data:image/svg'))"
    assert min(page.evaluate(f"{charts}.map(image => image.width / image.naturalWidth)")) > 0.85


def test_print_loses_no_column_and_no_folded_part(page, tmp_path):
    if not shutil.which("pdftotext"):
        pytest.skip("needs pdftotext on PATH")
    page.pdf(path=tmp_path / "printed.pdf", format="A4")
    printed = "".join(call("pdftotext", "-raw", tmp_path / "printed.pdf", "-", cwd=tmp_path).split())
    cells = page.evaluate("[...document.querySelectorAll('td:last-child')].map(cell => cell.textContent)")
    assert len(cells) > 100 and [cell for cell in cells if "".join(cell.split()) not in printed] == []


def test_every_latex_table_fits_an_a4_page(finished, tmp_path):
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex on PATH")
    tables = "\n".join(file.read_text() for file in finished.glob("results/tables/*.tex"))
    preamble = r"\documentclass[a4paper]{article}\usepackage{array,booktabs,longtable}\begin{document}"
    (tmp_path / "all.tex").write_text(f"{preamble}\n{tables}\\end{{document}}")
    log = call("pdflatex", "-interaction=nonstopmode", "-no-shell-escape", "all.tex", cwd=tmp_path)
    assert tables.count("longtable}{") > 20 and "Overfull" not in log


def test_the_summary_and_methods_say_what_ran(finished):
    page = (finished / "results/breast/report.html").read_text()
    best = (
        read_csv(finished / "results/breast/summary.csv")
        .query("subset == 'all' and metric == 'auc'")
        .nlargest(1, "mean")
    )
    assert f"{best.model.item()} has the highest AUC, {best['mean'].item():.3f}" in page
    assert "untrained tiny" in page and "kidney" not in page
    kidney = (finished / "results/kidney/report.html").read_text()
    assert "were encoded by tiny" in kidney and "medicalnet" not in kidney


def test_every_log_says_what_its_job_did(finished):
    logs = [log.read_text() for log in finished.glob("results/logs/**/*.log")]
    assert len(logs) > 30 and all(
        "The job finished" in log and re.search("It wrote|nothing to do", log) for log in logs
    )


def test_snakemakes_own_report(finished, workflow, tmp_path):
    snakemake(finished, "--report", tmp_path / "bundle.zip", workflow=workflow)
    assert any(name.endswith("breast-roc.pdf") for name in zipfile.ZipFile(tmp_path / "bundle.zip").namelist())


def test_predict_repeats_the_workflow_on_mammograms(finished, tmp_path):
    shutil.copytree(finished / "results/breast/protopnet/seed8/model", tmp_path / "moved")
    expected = read_csv(finished / "results/breast/protopnet/seed8/predictions.csv")[:3]
    oncobench(tmp_path, "predict", "moved", *(finished / "data/breast" / name for name in expected.sample_id))
    found = read_csv(tmp_path / "predictions.csv")
    assert found.probability.tolist() == pytest.approx(expected.probability.tolist(), abs=1e-5)
    assert all((tmp_path / picture).exists() for picture in found.explanation)


def test_predict_repeats_the_workflow_on_patients(finished, tmp_path):
    arguments = ["predict", finished / "results/kidney/own/seed8/model", finished / "data/kidney/cohort.csv"]
    oncobench(tmp_path, *arguments, "--model-file", finished / "my_kidney_model.py")
    expected = read_csv(finished / "results/kidney/own/seed8/predictions.csv")
    found = read_csv(tmp_path / "predictions.csv").set_index("patient_id").probability[expected.patient_id]
    assert found.tolist() == pytest.approx(expected.probability.tolist(), abs=1e-5)


def appended(text):
    return lambda path: path.write_text(path.read_text() + text)


SCORING = {"compute_metrics": 1, "gather_tables": 3, "describe_cohort": 1, "write_report": 1, "report": 1}
ONE_MODEL = (
    dict.fromkeys(["train_mammography", "predict_mammography", "explain_mammography", "score_explanations"], 1)
    | SCORING
)
LIBRARY = "workflow_scripts/oncobench"


def reconfigured(config):
    return lambda path: write_config(path.parent, **config)


def replaced(old, new):
    return lambda path: path.write_text(path.read_text().replace(old, new))


RERUNS = {
    "nothing": ("config.yaml", appended("# a comment"), {}),
    "a reworded error message": (f"{LIBRARY}/training/loop.py", replaced("Lower the", "Try a lower"), {}),
    "a deleted prediction": (
        "results/kidney/own/seed8/predictions.csv",
        os.remove,
        {"predict_kidney": 1, "score_test_epochs": 1} | SCORING,
    ),
    "a stage's version": (
        f"{LIBRARY}/report/jobs.py",
        replaced('Stage("report", ', 'Stage("report", 1 + '),
        {"write_report": 1, "report": 1},
    ),
    "one model's setting": (
        "config.yaml",
        reconfigured(with_cohort("breast", params={"backbone": "tiny", "prototypes": 6} | SHORT)),
        ONE_MODEL,
    ),
    "another model": (
        "config.yaml",
        reconfigured(with_cohort("breast", models=[*COHORTS["breast"]["models"], "gmic"])),
        ONE_MODEL,
    ),
    "another seed": (
        "config.yaml",
        reconfigured(CONFIG | {"seeds": [8, 9]}),
        dict.fromkeys([*ONE_MODEL, "train_kidney", "predict_kidney", "explain_patients", "score_test_epochs"], 2)
        | {"gather_tables": 3, "write_report": 1, "report": 1, "select_scans": 1},
    ),
}


@pytest.mark.parametrize("case", RERUNS)
def test_a_change_reruns_what_depends_on_it_and_nothing_else(finished, workflow, editable, case):
    name, change, expected = RERUNS[case]
    editable((workflow if name.startswith(LIBRARY) else finished) / name, change)
    assert planned(finished, workflow=workflow) == Counter(expected)


def test_a_new_torch_or_pydicom_is_planned_for(finished, workflow, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    for name, rule, spared in (
        ("torch", "train_kidney", "inspect_scans"),
        ("pydicom", "inspect_scans", "index_dataset"),
    ):
        (tmp_path / f"{name}-99.0.dist-info").mkdir()
        (tmp_path / f"{name}-99.0.dist-info/METADATA").write_text(f"Name: {name}\nVersion: 99.0\n")
        jobs = planned(finished, workflow=workflow)
        assert jobs[rule] and not jobs[spared]


def test_a_touched_input_redoes_nothing_and_a_forced_training_is_redone(finished, workflow):
    def times():
        kept = ["breast/*/seed8/model/*.safetensors", "stores/*/*/*/images.npy"]
        return [file.stat().st_mtime_ns for pattern in kept for file in sorted(finished.glob(f"results/{pattern}"))]

    before = times()
    for name in ("data/breast/cohort.csv", "data/breast/images/00000-CC.dcm", "my_mammography_model.py"):
        (finished / name).touch()
    forced = "results/breast/protopnet/seed8/history.csv"
    assert "preprocess_images" in snakemake(finished, "train", "--forcerun", forced, workflow=workflow)
    assert [old == new for old, new in zip(before, times(), strict=True)] == [True, False, True]
    assert len(list(finished.glob("results/breast/protopnet/seed8/superseded/*-model"))) == 1
    assert planned(finished, "train", workflow=workflow) == {}


def test_predictions_fed_back_in_and_a_model_from_another_cohort(finished, workflow, editable):
    snakemake(finished, "metrics", workflow=workflow)
    for name in ("predictions", "patches"):
        shutil.copy(finished / f"results/breast/protopnet/seed8/{name}.csv", finished)
    write_mammograms(12, 2, finished / "data/other/cohort.csv")
    table = read_csv(finished / "data/other/cohort.csv")
    table.assign(patient_id="other-" + table.patient_id).to_csv(finished / "data/other/cohort.csv", index=False)
    config = with_cohort(
        "breast", models=["protopnet", {"name": "copy", "predictions": "predictions.csv", "patches": "patches.csv"}]
    )
    config["cohorts"]["other"] = {
        "like": "breast",
        "path": "other/cohort.csv",
        "models": [{"name": "protopnet", "trained_on": "breast"}],
    }
    editable(finished / "config.yaml", reconfigured(config | {"run": ["breast", "other"]}))
    snakemake(finished, workflow=workflow)
    summary = (
        read_csv(finished / "results/summary.csv")
        .set_index(["cohort", "model", "subset", "metric"])[["mean", "ci_low", "ci_high"]]
        .sort_index()
    )
    copied = summary.loc["breast", "copy"].query(
        "not metric.str.startswith('froc') and not metric.str.contains('_all')"
    )
    assert {"auc", "iou1", "dsc10"} <= set(copied.index.get_level_values("metric"))
    copied = copied.query("not metric.str.startswith('random')")
    pd.testing.assert_frame_equal(copied, summary.loc["breast", "protopnet"].loc[copied.index])
    borrowed = read_csv(finished / "results/other/protopnet/seed8/predictions.csv").set_index("sample_id")
    oncobench(finished, "predict", "results/breast/protopnet/seed8/model", "data/other/images", "-o", "other.csv")
    expected = read_csv(finished / "other.csv").set_index("path").probability["data/other/" + borrowed.index]
    assert len(borrowed) == 24 and borrowed.probability.tolist() == pytest.approx(expected.tolist(), abs=1e-5)
    assert summary.loc[("other", "protopnet", "all", "auc"), "mean"] == pytest.approx(
        roc_auc_score(borrowed.label, expected)
    )


def test_the_pilot_estimates_each_training(finished, workflow):
    snakemake(finished, "pilot", workflow=workflow)
    pilot = read_csv(finished / "results/pilot.csv")
    assert len(pilot) == 4
    assert pilot.hours_per_seed.between(1e-7, 0.1).all() and pilot.memory_gb.between(0.1, 8).all()
