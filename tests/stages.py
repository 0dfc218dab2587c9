"""The workflow's stages, called in this process for speed."""

import shutil
from pathlib import Path

from oncobench.cohorts.approve import approve
from oncobench.cohorts.audit import write_audit
from oncobench.cohorts.index import index_dataset
from oncobench.cohorts.manifest import write_manifest
from oncobench.cohorts.phantoms.mammograms import write_mammograms
from oncobench.cohorts.shards import gather_shards
from oncobench.cohorts.split import write_splits
from oncobench.kidney import pipeline
from oncobench.kidney import trained as kidney
from oncobench.kidney.extraction import extract_vectors, prepare_encoders
from oncobench.kidney.reconstruction import SETTINGS as RECONSTRUCTION
from oncobench.kidney.scans import inspect_shard
from oncobench.mammography import trained as mammography
from oncobench.mammography.explanations.explain import explain
from oncobench.mammography.explanations.scores import score_explanations
from oncobench.mammography.maps import extract_maps
from oncobench.mammography.preprocess import preprocess_shard
from oncobench.mammography.train import plan_run
from oncobench.settings.config import load_config
from oncobench.settings.registry import SOURCES
from oncobench.storage.tables import read_csv
from oncobench.training.runs import train_run


class Cohort:
    def __init__(self, folder, path, **keys):
        self.folder, self.path, self.keys = Path(folder), Path(path), self.KEYS | keys | {"path": str(path)}
        self.settings = self.configured()
        for name in ("samples", "manifest", "inspected", "parts", "splits", "audit", "blinded"):
            setattr(self, name, self.folder / f"{name}.csv")
        self.listed = self.folder / "listed.csv"
        shard = self.folder / "shard0/inspected.csv", self.folder / "shard0/parts.csv"
        protocol = self.settings["protocol"]
        index_dataset(
            SOURCES[self.keys["source"]][1], str(path), self.settings.source_options, "", self.samples, self.listed
        )
        write_manifest(self.samples, self.listed, protocol, self.manifest)
        self.preprocess(*shard)
        gather_shards([shard[0]], [shard[1]], self.inspected, self.parts)
        rules = self.settings.pick("protocol", "folds", "split_seed", "test_share", "validation_share")
        write_splits(self.manifest, self.inspected, rules, self.splits)
        write_audit(
            self.manifest, self.inspected, self.parts, self.splits, protocol, self.settings["accept"], self.audit
        )

    def configured(self, **more):
        return load_config({"run": "test", "cohorts": {"test": self.keys | more}}).cohorts["test"]

    def approve(self):
        approve(self.manifest, self.splits, self.audit, str(self.path), self.blinded)

    def spec(self, model, params):
        return self.configured(models=[{"name": model, "params": params}]).entries[model].spec

    def train(self, model, name=None, seed=8, **params):
        folder = self.folder / (name or model) / f"seed{seed}"
        train_run(self.plan(model, seed, **params), folder / "model/finished.json")
        return folder


class MammographyCohort(Cohort):
    KEYS = {"source": "mammography-table", "image_size": [192, 96], "test_share": 0.25, "params": {"backbone": "tiny"}}
    maps = ()

    @classmethod
    def generate(cls, folder, patients):
        write_mammograms(patients, 1, folder / "data/cohort.csv")
        return cls(folder, folder / "data/cohort.csv")

    def edited(self, folder, change, **keys):
        """The same images under a changed table."""
        shutil.copytree(self.path.parent, folder / "data")
        change(read_csv(self.path)).to_csv(folder / "data/cohort.csv", index=False)
        return type(self)(folder, folder / "data/cohort.csv", **keys)

    def preprocess(self, inspected, placed):
        preprocess_shard(self.samples, self.listed, 0, 1, self.settings["image_size"], "", inspected, placed)

    def plan(self, model, seed=8, **params):
        self.approve()
        if not self.settings["finetune"]:
            self.maps = [self.folder / "maps/maps.json"]
            extract_maps(self.inspected, [], self.keys["params"]["backbone"], 0, "cpu", "", self.maps[0])
        return plan_run(self.blinded, self.inspected, [], self.maps, self.spec(model, params), seed, "cpu", "")

    def predict(self, run):
        inputs = run / "model/finished.json", self.blinded, self.manifest, self.inspected, self.maps
        mammography.predict(*inputs, "", False, "cpu", run / "predictions.csv", run / "validation.csv")
        return read_csv(run / "predictions.csv")

    def explain(self, run, images=0):
        """The mean of every measure."""
        evidence = run / "evidence.npz", run / "faithfulness.csv"
        explain(
            run / "model/finished.json",
            self.blinded,
            self.manifest,
            self.inspected,
            self.maps,
            "",
            8,
            images,
            "cpu",
            *evidence,
        )
        outputs = [run / f"{name}.csv" for name in ("patches", "prototypes", "image_scores", "model_scores")]
        score_explanations(*evidence, self.manifest, self.inspected, "strict", 8, *outputs)
        return read_csv(outputs[2]).drop(columns="sample_id").mean().to_dict() | dict(read_csv(outputs[3]).to_numpy())


class KidneyCohort(Cohort):
    KEYS = {"source": "multimodal-table", "params": {"schedule": 0.1}}

    def preprocess(self, inspected, placed):
        inspect_shard(self.listed, 0, 1, "", inspected, placed)

    def extract(self, **weights):
        self.encoders, self.scans = self.folder / "encoders.json", [self.folder / "vectors.csv"]
        prepare_encoders(self.inspected, self.settings["extraction"], weights, str(self.folder), self.encoders)
        extract_vectors(
            self.inspected,
            self.encoders,
            0,
            self.settings["extraction"],
            "cpu",
            1,
            "",
            self.scans[0],
            self.folder / "vectors.npy",
        )
        return self

    def plan(self, model, seed=8, **params):
        self.approve()
        spec, stages = self.spec(model, params), [self.folder / "selection/model/finished.json"]
        published = self.settings["protocol"] == "published"
        settings = self.settings.pick("selection", "normal_tissue", "extraction") | {
            "raw": published,
            "unknown_codes": {},
            "schedule": 0.1,
        }
        train_run(
            pipeline.plan_selection(self.blinded, self.scans, self.encoders, settings, seed, "cpu", ""), stages[0]
        )
        if spec["settings"]["fill"] == "reconstruction":
            rebuilding = {
                "module": "oncobench.kidney.reconstruction",
                "file": "",
                "settings": RECONSTRUCTION | {"schedule": 0.04},
            }
            receipt = self.folder / "reconstruction/model/finished.json"
            train_run(pipeline.plan_run(self.blinded, self.scans, stages, rebuilding, seed, False, "cpu", ""), receipt)
            stages.append(receipt)
        return pipeline.plan_run(self.blinded, self.scans, stages, spec, seed, published, "cpu", "")

    def predict(self, run):
        outputs = [run / f"{name}.csv" for name in ("predictions", "validation", "test_by_epoch")]
        kidney.predict(run / "model/finished.json", self.blinded, self.manifest, self.scans, "", False, "cpu", *outputs)
        return read_csv(outputs[0])
