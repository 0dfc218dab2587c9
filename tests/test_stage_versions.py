"""Each stage's output on a small demo is pinned, so that nobody changes it without raising the stage's version.

After raising a version, renew the pins: `python -m tests.test_stage_versions`. A stage whose pin differs only
because one before it has changed keeps its version.
"""

import json
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest

from oncobench.storage.files import fingerprint, read_json
from oncobench.storage.tables import read_csv
from tests.stages import run_target

PINS = Path(__file__).with_name("stage_pins.json")
BRIEF = {"schedule": 0.02}
FILMS = {"like": "demo-mammography", "phantoms": {"patients": 30}, "shards": 1, "faithfulness_images": 1}
COHORTS = {
    "tuned": FILMS | {"params": BRIEF, "models": ["convnext", "gmic", "protopnet", "braixprotopnet", "lexiconnet"]},
    "frozen": FILMS | {"params": BRIEF, "finetune": False, "models": ["convnext", "pipnet"]},
    "kidney": {"like": "demo-kidney", "phantoms": {"patients": 80}, "protocol": "published", "params": BRIEF}
    | {"models": ["late-learned", "late-weighted", "early-mean-recon", "stacked"]},
}
# Processors round differently, and a few training steps magnify that. These columns stay steady all the same.
STEADY = ["loss", "zero"]
TOLERANCE = 0.03


def summary(path, exact):
    """Enough of a file to notice a change."""
    if path.suffix == ".npy":
        return {"magnitude": round(float(np.abs(np.load(path)).mean()), 4)}
    if path.suffix != ".csv":
        return {}
    table = read_csv(path)
    if exact:
        return {"content": fingerprint(table.round(6).to_csv())}
    steady = STEADY + ["probability"] * ("kidney" in path.parts)  # a prototype can land on another patch
    means = table.filter(steady).astype(float).mean().dropna().round(4).to_dict()
    return {"columns": fingerprint(sorted({*table, *table.get("metric", [])})), **means}


def pins(folder):
    config = {"run": list(COHORTS), "seeds": 8, "device": "cpu", "resamples": 100, "cohorts": COHORTS}
    found, learnt = {}, set()
    with chdir(folder):
        for job in run_target(config, "metrics"):
            if job.stage.environment == "torch" or learnt & set(job.inputs):
                learnt |= set(job.outputs)
            own = found.setdefault(job.rule, {"version": job.stage.version})
            for path in job.outputs:
                own |= {f"{path} {name}": value for name, value in summary(path, path not in learnt).items()}
    return found


def test_no_stage_changes_its_output_and_keeps_its_version(tmp_path):
    pinned, found = read_json(PINS), pins(tmp_path)
    assert list(found) == list(pinned)
    for rule, values in found.items():
        expected = {
            name: pytest.approx(value, rel=TOLERANCE, abs=TOLERANCE) if isinstance(value, float) else value
            for name, value in pinned[rule].items()
        }
        assert values == expected, f"{rule} has changed. {__doc__}"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        PINS.write_text(json.dumps(pins(scratch), indent=1) + "\n")
