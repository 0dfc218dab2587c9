"""The workflow's own plan and jobs, run in this process for speed."""

import shutil
from pathlib import Path

from oncobench.cohorts.phantoms.mammograms import write_mammograms
from oncobench.config.loading import load_config
from oncobench.mammography.store import ImageStore
from oncobench.plan import Plan
from oncobench.storage.tables import read_csv
from oncobench.training.jobs import Train
from oncobench.training.runs import prepare_training
from oncobench.workflow.keys import Trace
from oncobench.workflow.running import run_here


def run_target(config, step):
    """Returns the jobs that had work to do."""
    plan = Plan(load_config(config))
    return run_here(plan.target(step), plan.jobs)


class Cohort:
    """One cohort, named `test`, taken as far as its audit."""

    def __init__(self, folder, path, top=None, **keys):
        self.folder, self.path, self.results = Path(folder), Path(path), Path(folder, "results")
        self.keys, self.top, self.plans = keys, top or {}, {}
        plan = self.planned()
        own = plan.cohorts["test"]
        self.settings, self.store = own.cohort, own.store
        self.manifest, self.splits, self.audit, self.blinded = own.manifest, own.splits, own.audit, own.blinded
        run_here([self.audit], plan.jobs)

    def planned(self, seed=8, top=None, **keys):
        cohorts = {"usual": self.KEYS, "test": {"like": "usual", "path": str(self.path)} | self.keys | keys}
        config = {"run": "test", "results": str(self.results), "seeds": seed, "device": "cpu", "cohorts": cohorts}
        return Plan(load_config(config | self.top | (top or {})))

    def make(self, step, **keys):
        plan = self.planned(**keys)
        return run_here(plan.target(step), plan.jobs)

    def approve(self):
        run_here([self.blinded], self.planned().jobs)

    def job(self, model, name=None, seed=8, top=None, **params):
        """`model` is a built-in model's name, or the path of a user's file."""
        origin = {"file": str(model)} if isinstance(model, Path) else {"model": model}
        entry = {"name": name or Path(model).stem, "params": params, **origin}
        plan = self.planned(seed, top, models=[entry])
        (job,) = (job for job in plan.jobs if type(job) is Train)
        self.plans[job.trained.parent] = plan
        return job

    def build(self, model, **params):
        """The untrained model and its data."""
        job = self.job(model, **params)
        run_here(job.inputs, self.plans[job.trained.parent].jobs)
        return prepare_training(job, Trace(job))[0].build(0)

    def train(self, model, name=None, seed=8, **params):
        run = self.job(model, name, seed, **params).trained.parent
        self.output(run, "history.csv")
        return run

    def output(self, run, name):
        run_here([run / name], self.plans[run].jobs)
        return read_csv(run / name)

    def predict(self, run):
        return self.output(run, "predictions.csv")


class MammographyCohort(Cohort):
    KEYS = {
        "source": "mammography-table",
        "image_size": [192, 96],
        "test_share": 0.25,
        "shards": 1,
        "faithfulness_images": 0,
        "params": {"backbone": "tiny"},
        "models": ["convnext"],
    }

    @classmethod
    def generate(cls, folder, patients, **keys):
        write_mammograms(patients, 1, folder / "data/cohort.csv")
        return cls(folder, folder / "data/cohort.csv", **keys)

    @property
    def images(self):
        return ImageStore(self.store)

    def edited(self, folder, change, **keys):
        """The same images under a changed table."""
        shutil.copytree(self.path.parent, folder / "data")
        change(read_csv(self.path)).to_csv(folder / "data/cohort.csv", index=False)
        return type(self)(folder, folder / "data/cohort.csv", **keys)

    def explain(self, run):
        """The mean of every measure."""
        per_image = self.output(run, "image_scores.csv").drop(columns="sample_id").mean().to_dict()
        return per_image | dict(read_csv(run / "model_scores.csv").to_numpy())


class KidneyCohort(Cohort):
    KEYS = {"source": "multimodal-table", "shards": 1, "params": {"schedule": 0.1}, "models": ["early-mean"]}
