"""A user's folder with a small cohort of each study, models of their own, and text that could pass for code."""

import shutil

from oncobench.cohorts.phantoms.kidneys import write_kidneys
from oncobench.cohorts.phantoms.mammograms import write_mammograms
from oncobench.storage.tables import read_csv
from tests.commands import ROOT, write_config

HTML, FORMULA, LATEX = "<img src=x onerror=alert(1)>", "=cmd|calc", r"$\input{x}$(ls)"
SHORT = {"schedule": 0.3}
COHORTS = {
    "breast": {
        "source": "mammography-table",
        "path": "breast/cohort.csv",
        "image_size": [192, 96],
        "shards": 1,
        "test_share": 0.5,
        "faithfulness_images": 2,
        "params": {"backbone": "tiny"} | SHORT,
        "models": ["protopnet", {"name": "own", "file": "my_mammography_model.py"}],
    },
    "kidney": {
        "like": "demo-kidney",
        "path": "kidney/cohort.csv",
        "protocol": "published",
        "predictors": ["age", "stage", HTML],
        "models": ["early-mean", {"name": "own", "file": "my_kidney_model.py"}],
    },
}
CONFIG = {"run": ["breast", "kidney"], "seeds": [8], "resamples": 200, "cohorts": COHORTS}


def with_cohort(name, **keys):
    return CONFIG | {"cohorts": COHORTS | {name: COHORTS[name] | keys}}


def write_project(folder):
    breast, kidney = folder / "data/breast/cohort.csv", folder / "data/kidney/cohort.csv"
    write_mammograms(40, 1, breast)
    write_kidneys(80, 1, kidney)
    table = read_csv(breast)
    table = table.assign(
        site=table.site.map({"north": HTML, "south": LATEX}),
        margin=table.margin.replace("circumscribed", FORMULA),
        surname="Planted",
    )
    table.to_csv(breast, index=False)
    table = read_csv(kidney)
    table.assign(**{HTML: (table.label == "died") * 1}).to_csv(kidney, index=False)
    for example in ROOT.glob("examples/*.py"):
        shutil.copy(example, folder)
    write_config(folder, **CONFIG)
