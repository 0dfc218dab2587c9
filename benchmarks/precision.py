"""`python -m benchmarks.precision CONFIG`: how far a finished mammography run's test scores lie from float32's."""

import sys
from pathlib import Path

import torch
import yaml
from sklearn.metrics import roc_auc_score

from oncobench.config.loading import load_config
from oncobench.features.backbone import Backbone
from oncobench.plan import Plan
from oncobench.storage.tables import read_csv
from oncobench.training.jobs import Predict, model_folder
from oncobench.training.predictions import StoredModel


def compare(job):
    stored = read_csv(job.predictions)
    scorer = job.model_inputs.scorer(StoredModel(model_folder(job.trained), job.file, job.at.device), 0)
    for module in scorer.model(0).modules():
        if isinstance(module, Backbone):
            module.in_bfloat16 = False
    exact = scorer.score(0, stored).values["probability"]
    errors = (stored.probability - exact).abs()
    gap = roc_auc_score(stored.label, stored.probability) - roc_auc_score(stored.label, exact)
    return f"| {job.at.name} | {errors.max():.3f} | {(errors > 0.02).sum()} of {len(errors)} | {gap:+.4f} |"


if __name__ == "__main__":
    torch.backends.cudnn.allow_tf32 = False
    print("| Model | Largest error in a probability | Above 0.02 | Error in AUC |\n|---|---|---|---|")
    for job in Plan(load_config(yaml.safe_load(Path(sys.argv[1]).read_text()))).jobs:
        if isinstance(job, Predict) and job.predictions.exists():
            print(compare(job), flush=True)
