"""The toy study's source and model, and a second task: predicting an amount."""

import numpy as np
import pandas as pd
import torch

from oncobench.cohorts.shards import in_shard
from oncobench.cohorts.sources.common import Index
from oncobench.config.ranges import OneOrMore
from oncobench.config.settings import ModelSettings
from oncobench.storage.files import file_hash, fingerprint
from oncobench.storage.tables import read_csv, write_csv
from oncobench.storage.user_table import read_table
from oncobench.tasks.base import Task, task_named
from oncobench.training.loop import scores_of
from oncobench.training.model import Group, Model, Phase
from oncobench.training.networks import load_model, network_class
from oncobench.training.predictions import Scorer, Scores
from oncobench.training.runs import Training
from oncobench.training.samples import Data, TensorSamples


class Amount(Task):
    outcome, scores, compared = ("amount",), ("estimate",), ("r2",)
    headline, chance = {"r2": "R²"}, 0

    def read_outcome(self, table, timing):
        return {"amount": table.numbers("amount")}

    def strata(self, samples):
        return (samples.amount > 0).astype(float).where(samples.amount.notna())

    def loss(self, output, batch):
        return (output - batch["amount"]).square()

    def scores_of(self, output, settled):
        return {"estimate": output}

    def validate(self, targets, scores):
        error = float(np.mean((targets["amount"] - scores["estimate"]) ** 2))
        return 1 - error / float(np.var(targets["amount"])), error

    def measures(self, run, judging):
        def estimate(weights):
            means = run.amount.to_numpy() @ weights / weights.sum(0)
            spread = (np.subtract.outer(run.amount.to_numpy(), means) ** 2 * weights).sum(0)
            return {"r2": 1 - ((run.amount - run.estimate) ** 2).to_numpy() @ weights / spread}

        return estimate


def read(path, task):
    table = read_table(path, ["patient_id", "text"])
    columns = {"sample_id": table.raw("patient_id"), "patient_id": table.raw("patient_id"), "text": table.raw("text")}
    samples = pd.DataFrame(columns | task_named(task).read_outcome(table, None))
    return Index(samples, pd.DataFrame(columns=["sample_id", "note"]), [path])


def count_letters(job):
    texts = read_csv(job.samples)
    texts = texts[in_shard(texts.sample_id, job.shard, job.shards)]
    counts = {f"count_{letter}": texts.text.str.count(letter) for letter in job.letters}
    write_csv(texts[["sample_id"]].assign(pixel_hash=texts.text.map(fingerprint), excluded="", **counts), job.inspected)
    write_csv(read_csv(job.listed), job.lesions_or_scans)


class Settings(ModelSettings):
    epochs: OneOrMore = 40


class Network(Model):
    def __init__(self, settings, context):
        super().__init__(settings, context)
        self.line = torch.nn.Linear(context["letters"], 1)

    def forward(self, batch):
        return self.line(batch["counts"] / 10 - 1)[:, 0]

    def phases(self, data):
        def loss(batch):
            return self.outcome_task.loss(self(batch), batch).mean()

        return [Phase("train", self.settings.epochs, [Group([self], 0.2)], loss, 20)]


def samples(inspected, rows, task):
    counts = read_csv(inspected).set_index("sample_id").filter(like="count_").loc[rows.sample_id]
    arrays = task.targets(rows) | {"counts": counts.to_numpy(np.float32)}
    return TensorSamples({name: torch.tensor(values) for name, values in arrays.items()}, torch.device("cpu"))


def training(inspected, lesson):
    network, settings = network_class(lesson.spec, Model)

    def build(fold):
        rows, task = lesson.rows[lesson.rows.fold == fold], task_named(lesson.task)
        data = Data(*(samples(inspected, rows[rows.split == side], task) for side in ("train", "validation")))
        return network(settings, {"task": lesson.task, "letters": data.train.tensors["counts"].shape[1]}), data

    return Training(build, {"texts": file_hash(inspected), "outcomes": fingerprint(lesson.rows.to_csv())})


class Trained(Scorer):
    def __init__(self, inspected, model):
        self.inspected, self.model = inspected, model

    def score(self, fold, rows):
        network = load_model(self.model.folder, fold, Model)
        return Scores(scores_of(network, samples(self.inspected, rows, self.model.task)), 0)
