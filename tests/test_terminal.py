"""What a run prints."""

import re

from tests.commands import oncobench, snakemake, write_config
from tests.patients import PREDICTORS, followed


def test_the_terminal_ends_with_the_scores_or_with_the_one_error(tmp_path):
    followed(200).assign(noise=1).to_csv(tmp_path / "p.csv")
    cohort = {"source": "multimodal-table", "path": "p.csv", "predictors": PREDICTORS, "models": ["cox"]}
    write_config(tmp_path, run="first", data=".", seeds=8, resamples=100, cohorts={"first": cohort})
    lines = oncobench(tmp_path, "run").splitlines()
    assert len(lines) < 25 and lines[-1] == f"The report is {tmp_path}/results/report.html"
    assert any(line.startswith("Warning for first: noise is the same") for line in lines)
    assert re.match(r"  cox +0\.\d{3} \(", lines[-3]) and oncobench(tmp_path, "run").splitlines()[-3:] == lines[-3:]
    write_config(tmp_path, run="second", data=".", cohorts={"second": cohort | {"predictors": ["weight"]}})
    *_, error, log = (lines := oncobench(tmp_path, "run", ok=False).splitlines())
    assert len(lines) < 6 and "'weight' is missing" in error and error[7:] in (tmp_path / log.split()[-1]).read_text()
    assert log in snakemake(tmp_path, ok=False) and (tmp_path / "results/first/report.html").exists()
