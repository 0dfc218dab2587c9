"""`python -m benchmarks.precision CONFIG`: a finished mammography run's test scores in bfloat16, against float32.

Hardware without bfloat16 emulates it, slowly.
"""

import sys
from dataclasses import replace
from pathlib import Path

import yaml
from sklearn.metrics import roc_auc_score

from oncobench.config.loading import load_config
from oncobench.features.backbone import Backbone
from oncobench.plan import Plan
from oncobench.storage.tables import read_csv
from oncobench.training.jobs import Predict, model_folder
from oncobench.training.predictions import StoredModel


def scores(job, rows, bfloat16):
    """From the pixels, even if the model was trained on cached maps."""
    stored = StoredModel(model_folder(job.trained), job.file, job.at.device)
    scorer = replace(job.model_inputs, maps=[]).scorer(stored, len(rows))
    for module in (scorer.extractor.backbone if scorer.frozen else scorer.model(0)).modules():
        if isinstance(module, Backbone):
            module.in_bfloat16 = bfloat16
    return scorer.score(0, rows).values["probability"]


def compare(job):
    rows = read_csv(job.predictions).query("fold == 0")
    exact, fast = (scores(job, rows, bfloat16) for bfloat16 in (False, True))
    errors, gap = abs(fast - exact), roc_auc_score(rows.label, fast) - roc_auc_score(rows.label, exact)
    return f"| {job.at.name} | {errors.max():.3f} | {(errors > 0.02).sum()} of {len(errors)} | {gap:+.4f} |"


if __name__ == "__main__":
    print("| Model | Largest error in a probability | Above 0.02 | Error in AUC |\n|---|---|---|---|")
    for job in Plan(load_config(yaml.safe_load(Path(sys.argv[1]).read_text()))).jobs:
        if isinstance(job, Predict) and job.predictions.exists():
            print(compare(job), flush=True)
