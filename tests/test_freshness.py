"""Whatever happened before, a finished run equals a clean one, and only what was affected is trained again.

Random edits and mishaps go through Snakemake itself. ONCOBENCH_FRESHNESS_STEPS=200 makes the test long.
"""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import chdir, suppress

import numpy as np
import pandas as pd
import pydicom

from oncobench.cohorts.phantoms.mammograms import write_mammograms
from oncobench.config.loading import load_config
from oncobench.plan import Plan
from oncobench.storage.files import file_hash
from oncobench.storage.tables import read_csv
from tests.commands import BIN, ROOT, planned, snakemake, write_config
from tests.stages import run_target

STEPS = int(os.getenv("ONCOBENCH_FRESHNESS_STEPS", "12"))
MODEL = """
from kit.layers import Score
from oncobench.kidney.base import MultimodalModel

SETTINGS = {"epochs": 2}

class Network(MultimodalModel):
    def __init__(self, settings, context):
        super().__init__(settings, context)
        self.score = Score(self.widths["ct"], 1)

    def forward(self, batch):
        return self.score(self.vector(batch, "ct"))[:, 0]
"""
LAYERS = """
import torch

class Score(torch.nn.Linear):
    def forward(self, vectors):
        return {} * super().forward(vectors)
"""
MODELS = {"films/convnext": "films", "patients/own": "patients", "patients/logistic": "patients"}


class Project:
    """A user's folder. The methods in EDITS and MISHAPS are the steps."""

    def __init__(self, folder, rng):
        self.folder, self.rng, self.results = folder, rng, "results"
        self.rates, self.split_seed, self.resamples = {"convnext": 0.003, "own": 0.01}, 8, 100
        write_mammograms(30, 1, folder / "data/films.csv")
        patients = pd.DataFrame({"patient_id": range(40), "label": np.arange(40) % 2, "age": rng.normal(size=40)})
        patients.to_csv(folder / "data/patients.csv", index=False)
        scans = patients[["patient_id"]].assign(modality="ct", path=[f"{number}.npy" for number in range(40)])
        scans.to_csv(folder / "data/scans.csv", index=False)
        for path in scans.path:
            np.save(folder / "data" / path, rng.normal(size=4))
        (folder / "kit").mkdir()
        (folder / "own.py").write_text(MODEL)
        self.edit_users_model()
        self.configure()

    def config(self, results=None):
        shared = {"split_seed": self.split_seed, "test_share": 0.3, "shards": 1}
        convnext = {"name": "convnext", "params": {"backbone": "tiny", "epochs": 1, "rate": self.rates["convnext"]}}
        own = {"name": "own", "file": "own.py", "params": {"rate": self.rates["own"]}}
        films = {"source": "mammography-table", "path": "films.csv", "image_size": [64, 32], "faithfulness_images": 0}
        patients = {"source": "multimodal-table", "path": "patients.csv", "predictors": "age", "scans": "scans.csv"}
        cohorts = {
            "films": films | shared | {"models": [convnext]},
            "patients": patients | shared | {"selection": "mean", "models": [own, "logistic"]},
        }
        top = {"seeds": 8, "device": "cpu", "resamples": self.resamples, "results": results or self.results}
        return top | {"run": list(cohorts), "cohorts": cohorts}

    def configure(self):
        write_config(self.folder, **self.config())

    def pick(self, pattern):
        return self.rng.choice(sorted(self.folder.glob(pattern)))

    def edit_image(self, path=None):
        """In place, with the same size and time, as `cp -p` could leave it."""
        path = path or self.pick("data/images/*.dcm")
        dataset, status = pydicom.dcmread(path), path.stat()
        dataset.PixelData = np.roll(dataset.pixel_array, self.rng.integers(3, 30), 0).tobytes()
        dataset.save_as(path)
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))

    def edit_vector(self):
        np.save(self.pick("data/*.npy"), self.rng.normal(size=4))

    def edit_label(self):
        name = self.rng.choice(["films", "patients"])
        table = pd.read_csv(self.folder / f"data/{name}.csv", dtype=str)
        row = self.rng.integers(len(table))
        table.loc[row, "label"] = {"0": "1", "1": "0", "malignant": "benign"}.get(table.label[row], "malignant")
        table.to_csv(self.folder / f"data/{name}.csv", index=False)

    def edit_setting(self):
        name = self.rng.choice([*self.rates, *self.rates, "split_seed", "resamples"])
        if name in self.rates:
            self.rates[name] = float(self.rng.uniform(0.001, 0.02))
        else:
            setattr(self, name, getattr(self, name) + 1)
        self.configure()

    def edit_users_model(self):
        (self.folder / "kit/layers.py").write_text(LAYERS.format(self.rng.uniform(0.5, 2)))

    def kill(self):
        command = [BIN / "snakemake", "--snakefile", ROOT / "Snakefile", "--cores", "2", "metrics"]
        started = self.rng.integers(1, 12)
        with subprocess.Popen(command, cwd=self.folder, stderr=subprocess.PIPE, start_new_session=True) as run:
            for line in run.stderr:
                if not (started := started - line.startswith((b"rule ", b"localrule "))):
                    break
            with suppress(subprocess.TimeoutExpired):
                run.wait(self.rng.uniform(0, 2))
            with suppress(ProcessLookupError):
                os.killpg(run.pid, signal.SIGKILL)
        snakemake(self.folder, "--unlock")

    def fail(self):
        path = self.pick("data/images/*.dcm")
        whole = path.read_bytes()
        path.write_bytes(whole[:20_000])
        assert path.name in snakemake(self.folder, "audit", ok=False)
        path.write_bytes(whole)
        self.edit_image(path)

    def stage(self):
        snakemake(self.folder, self.rng.choice(["manifest", "preprocess", "split", "features", "train"]))

    def move_results(self):
        """To another disk, which gives every file a new time, or within this one."""
        old, self.results = self.folder / self.results, f"results-{self.rng.integers(10**6)}"
        if self.rng.random() < 0.5:
            shutil.copytree(old, self.folder / self.results, copy_function=shutil.copyfile)
            shutil.rmtree(old)
        else:
            old.rename(self.folder / self.results)
        self.configure()

    def move_project(self):
        self.folder = self.folder.rename(self.folder.with_name(f"project-{self.rng.integers(10**6)}"))

    def delete_records(self):
        shutil.rmtree(self.folder / ".snakemake", ignore_errors=True)

    def clean_run(self, step):
        """In this process, into an empty folder."""
        shutil.rmtree(self.folder / "clean", ignore_errors=True)
        shutil.rmtree(self.folder / "kit/__pycache__", ignore_errors=True)
        for name in ("kit", "kit.layers"):
            sys.modules.pop(name, None)
        with chdir(self.folder):
            run_target(self.config("clean"), step)
            return [path.relative_to("clean") for path in Plan(load_config(self.config("clean"))).target(step)]

    def lessons(self):
        """For each model, all that it may learn from, worked out from the user's own files."""
        self.clean_run("split")
        seen, data = {}, self.folder / "data"
        for cohort in ("films", "patients"):
            rows = read_csv(self.folder / f"clean/{cohort}/splits.csv").query("split != 'test'")
            rows = rows.merge(read_csv(self.folder / f"clean/{cohort}/manifest.csv")[["sample_id", "label"]])
            files = [data / (name if cohort == "films" else f"{name}.npy") for name in rows.sample_id]
            seen[cohort] = rows.to_csv(), list(map(file_hash, files))
        own = {"films/convnext": self.rates["convnext"]}
        own["patients/own"] = self.rates["own"], (self.folder / "kit/layers.py").read_text()
        return {model: (seen[cohort], own.get(model)) for model, cohort in MODELS.items()}

    def trainings(self):
        """Each retraining leaves one more folder in `superseded/`."""
        runs = {model: self.folder / self.results / model / "seed8" for model in MODELS}
        return {model: len(list(run.glob("superseded/*-model"))) for model, run in runs.items()}


EDITS = [Project.edit_image, Project.edit_vector, Project.edit_label, Project.edit_setting, Project.edit_users_model]
MISHAPS = [
    Project.kill,
    Project.fail,
    Project.stage,
    Project.move_results,
    Project.move_project,
    Project.delete_records,
]


def shuffled_again_and_again(steps, rng):
    while True:
        yield from rng.permutation(steps)


def assert_equals_a_clean_run(project, story):
    outputs = [path for path in project.clean_run("metrics") if path.suffix == ".csv"]
    assert len(outputs) > 30
    for name in outputs:
        found, clean = (read_csv(project.folder / results / name) for results in (project.results, "clean"))
        assert found.drop(columns="seconds", errors="ignore").equals(clean.drop(columns="seconds", errors="ignore")), (
            f"{name} is stale after {story}"
        )


def test_any_history_ends_like_a_clean_run(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    rng = np.random.default_rng(STEPS)
    project = Project(tmp_path / "project", rng)
    snakemake(project.folder, "metrics")
    edits, mishaps = (shuffled_again_and_again(steps, rng) for steps in (EDITS, MISHAPS))
    lessons, done, spared = project.lessons(), 0, 0
    while done < STEPS:
        steps = [next(kind) for _ in range(rng.integers(1, 3)) for kind in (edits, mishaps)]
        before, affected, story = project.trainings(), set(), [step.__name__ for step in steps]
        for step in steps:
            step(project)
            earlier, lessons = lessons, project.lessons()
            affected |= {model for model in MODELS if lessons[model] != earlier[model]}
        snakemake(project.folder, "metrics")
        assert_equals_a_clean_run(project, story)
        retrained = {model for model, count in project.trainings().items() if count != before[model]}
        assert retrained <= affected, f"{retrained - affected} was trained again after {story}"
        done, spared = done + len(steps), spared + len(MODELS) - len(affected)
        print(f"step {done}: {story}; retrained {sorted(retrained)}", flush=True)
    assert spared and planned(project.folder, "metrics") == {}
