"""Where each file lives and what each job needs. Rules ask this, so that they hold no logic."""

import re
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any

from oncobench.settings.code import PACKAGE, code_digest, constant, module_file
from oncobench.settings.config import Cohort, Config
from oncobench.settings.entries import Entry
from oncobench.settings.registry import KIDNEY, MAMMOGRAPHY, SOURCES
from oncobench.storage.files import fingerprint
from oncobench.watch import input_token

Wildcards = Any
RECEIPT = "model/finished.json"


def one_of(names: Iterable[str]) -> str:
    """A wildcard constraint. With no names it matches nothing."""
    return "|".join(map(re.escape, sorted(set(names)))) or "(?!)"


class Plan:
    def __init__(self, config: Config, scripts: Path) -> None:
        self.config, self.scripts = config, scripts
        self.results = Path(config["results"]).expanduser().as_posix()
        cohorts = config.cohorts.values()
        self.datasets = {cohort.dataset: cohort for cohort in cohorts}
        self.stores = {cohort.store: cohort for cohort in cohorts}
        self.extractions = {fingerprint(cohort["extraction"])[:8]: cohort["extraction"] for cohort in cohorts}
        self.phantoms = {Path(cohort.path).parent.name: cohort for cohort in cohorts if "phantoms" in cohort.keys}
        self.token = cache(lambda dataset: input_token(Path(self.results, "stores", dataset, "inputs.json")))

    def cohort(self, wildcards: Wildcards) -> Cohort:
        named = dict(wildcards.items())
        if "store" in named:
            return self.stores[named["store"]]
        return self.datasets[named["dataset"]] if "dataset" in named else self.config.cohorts[named["cohort"]]

    def entry(self, wildcards: Wildcards) -> Entry:
        return self.cohort(wildcards).entries[wildcards.model]

    def key(self, name: str) -> Callable[[Wildcards], Any]:
        return lambda wildcards: self.cohort(wildcards)[name]

    def cohorts_of(self, study: str) -> str:
        return one_of(name for name, cohort in self.config.cohorts.items() if cohort.study == study)

    def stores_of(self, study: str) -> str:
        return one_of(name for name, cohort in self.stores.items() if cohort.study == study)

    def models_where(self, study: str, wanted: Callable[[Entry], object]) -> str:
        """A constraint on {model} that also looks back at the cohort's folder."""
        cohorts = [cohort for cohort in self.config.cohorts.values() if study in (cohort.study, "")]
        patterns = []
        for cohort in cohorts:
            names = (name for name, entry in cohort.entries.items() if wanted(entry))
            patterns.append(f"(?<=/{re.escape(cohort.name)}/)(?:{one_of(names)})")
        return "|".join(patterns) or "(?!)"

    def code(self, script: str, *more: Path) -> str:
        """Snakemake sees a change to a rule's script, but not to the modules behind it."""
        return code_digest(self.scripts / f"{script}.py", *more)

    def model_code(self, script: str) -> Callable[[Wildcards], str]:
        return lambda wildcards: self.code(script, self.trainer(wildcards)[1].code_file)

    def source_module(self, wildcards: Wildcards) -> str:
        return SOURCES[self.cohort(wildcards)["source"]][1]

    def source_code(self, wildcards: Wildcards) -> str:
        return self.code("index_dataset", module_file(self.source_module(wildcards)))

    def generated(self, wildcards: Wildcards) -> list[str]:
        cohort = self.cohort(wildcards)
        return [cohort.path] if "phantoms" in cohort.keys else []

    def in_dataset(self, name: str) -> Callable[[Wildcards], str]:
        return lambda wildcards: f"{self.results}/stores/{self.cohort(wildcards).dataset}/{name}"

    def store_file(self, cohort: Cohort, name: str) -> str:
        return f"{self.results}/stores/{cohort.store}/{name}"

    def in_store(self, name: str) -> Callable[[Wildcards], str]:
        return lambda wildcards: self.store_file(self.cohort(wildcards), name)

    def shard_files(self, cohort: Cohort, pattern: str) -> list[str]:
        return [self.store_file(cohort, pattern.format(shard)) for shard in range(cohort["shards"])]

    def in_shards(self, name: str) -> Callable[[Wildcards], list[str]]:
        return lambda wildcards: self.shard_files(self.cohort(wildcards), f"shard{{}}/{name}")

    def trainer(self, wildcards: Wildcards) -> tuple[Cohort, Entry]:
        """The cohort and entry that train the model: for a borrowed one, the lender's."""
        cohort, entry = self.cohort(wildcards), self.entry(wildcards)
        if entry.trained_on:
            cohort = self.config.cohorts[entry.trained_on]
            entry = cohort.entries[entry.model]
        return cohort, entry

    def receipt(self, wildcards: Wildcards) -> str:
        cohort, entry = self.trainer(wildcards)
        return f"{self.results}/{cohort.name}/{entry.name}/seed{wildcards.seed}/{RECEIPT}"

    def overlap_check(self, wildcards: Wildcards) -> list[str]:
        lender = self.entry(wildcards).trained_on
        return [f"{self.results}/{wildcards.cohort}/disjoint-from-{lender}.json"] if lender else []

    def environment(self, default: Path) -> Callable[[Wildcards], str]:
        return lambda wildcards: str(Path(self.trainer(wildcards)[1].conda or default).absolute())

    def weights_file(self, backbone: str) -> list[str]:
        if backbone == "tiny" or backbone.endswith("-random"):
            return []
        return [self.config["weights"].get(backbone) or f"{self.results}/weights/{backbone}.safetensors"]

    @staticmethod
    def backbone_of(entry: Entry) -> str:
        return str(entry.settings["backbone"]) + ("" if entry.settings["pretrained"] else "-random")

    def weights(self, wildcards: Wildcards) -> list[str]:
        return self.weights_file(self.backbone_of(self.entry(wildcards)))

    def map_files(self, cohort: Cohort, entry: Entry) -> list[str]:
        frozen = entry.trains and not cohort["finetune"]
        return self.shard_files(cohort, f"maps-{self.backbone_of(entry)}/shard{{}}/maps.json") if frozen else []

    def maps(self, wildcards: Wildcards) -> list[str]:
        return self.map_files(self.cohort(wildcards), self.entry(wildcards))

    def vector_files(self, cohort: Cohort) -> list[str]:
        return self.shard_files(cohort, f"vectors-{fingerprint(cohort['extraction'])[:8]}/shard{{}}.csv")

    def vectors(self, wildcards: Wildcards) -> list[str]:
        return self.vector_files(self.cohort(wildcards))

    def encoders(self, wildcards: Wildcards) -> str:
        return Path(self.vectors(wildcards)[0]).with_name("encoders.json").as_posix()

    def selection_settings(self, wildcards: Wildcards) -> dict[str, Any]:
        cohort = self.cohort(wildcards)
        codes = constant(module_file(self.source_module(wildcards)), "UNKNOWN_CODES", {}).get(cohort["protocol"], {})
        derived = {"raw": cohort["protocol"] == "published", "schedule": self._schedule(cohort), "unknown_codes": codes}
        return cohort.pick("selection", "normal_tissue", "extraction") | derived

    def reconstruction_spec(self, wildcards: Wildcards) -> dict[str, Any]:
        module = "oncobench.kidney.reconstruction"
        settings = constant(module_file(module), "SETTINGS", {}) | {"schedule": self._schedule(self.cohort(wildcards))}
        return {"module": module, "file": "", "settings": settings}

    @staticmethod
    def _schedule(cohort: Cohort) -> float:
        return float(cohort["params"].get("schedule", 1))

    def stages(self, wildcards: Wildcards, seed: int | None = None) -> list[str]:
        names = ["selection"] + ["reconstruction"] * (self.entry(wildcards).settings["fill"] == "reconstruction")
        return [
            f"{self.results}/{wildcards.cohort}/{name}/seed{wildcards.seed if seed is None else seed}/{RECEIPT}"
            for name in names
        ]

    def pilot_stages(self, wildcards: Wildcards) -> list[str]:
        return self.stages(wildcards, self.config["seeds"][0])

    def run_files(self, cohort: Cohort, name: str, wanted: Callable[[Entry], object] = lambda _: True) -> list[str]:
        entries = filter(wanted, cohort.entries.values())
        return [
            f"{self.results}/{cohort.name}/{entry.name}/seed{seed}/{name}"
            for entry in entries
            for seed in self.config.seeds_of(entry)
        ]

    def explanation_files(self, cohort: Cohort) -> list[str]:
        if cohort.study != MAMMOGRAPHY:
            return []
        names = ("patches.csv", "image_scores.csv", "model_scores.csv")
        return [
            file for name in names for file in self.run_files(cohort, name, lambda entry: entry.trains or entry.patches)
        ]

    def extras(self, wildcards: Wildcards) -> list[str]:
        """What the metrics read besides the predictions."""
        cohort = self.cohort(wildcards)
        watched = cohort.study == KIDNEY and cohort["protocol"] == "published"
        by_epoch = self.run_files(cohort, "test_by_epoch.csv", lambda entry: watched and entry.trains)
        return [*self.run_files(cohort, "validation.csv"), *self.explanation_files(cohort), *by_epoch]

    def reconstruction_errors(self, cohort: Cohort) -> list[str]:
        used = cohort.study == KIDNEY and any(
            entry.settings.get("fill") == "reconstruction" for entry in cohort.entries.values()
        )
        return [
            f"{self.results}/{cohort.name}/reconstruction/seed{seed}/errors.csv"
            for seed in self.config["seeds"]
            if used
        ]

    def each_cohort(self, name: str) -> list[str]:
        return [f"{self.results}/{cohort.name}/{name}" for cohort in self.config.run]

    def downloads(self) -> list[str]:
        """Cohorts from a user's own table have nothing to fetch."""
        return [
            f"{self.results}/stores/{cohort.dataset}/downloaded.json"
            for cohort in self.config.run
            if not cohort["source"].endswith("-table")
        ]

    def pilots(self) -> list[str]:
        return [
            f"{self.results}/pilot/{cohort.name}/{name}.csv"
            for cohort in self.config.run
            for name, entry in cohort.entries.items()
            if entry.trains
        ]

    def target(self, stage: str) -> list[str]:
        """Everything up to and including a stage."""
        files: list[str] = []
        for cohort in self.config.run:
            folder, is_kidney = f"{self.results}/{cohort.name}", cohort.study == KIDNEY
            stages = {
                "manifest": [f"{folder}/manifest.csv"],
                "preprocess": [f"{folder}/contact_sheet.png"],
                "split": [f"{folder}/splits.csv"],
                "audit": [f"{folder}/audit.csv"],
                "features": self.vector_files(cohort)
                if is_kidney
                else [file for entry in cohort.entries.values() for file in self.map_files(cohort, entry)],
                "train": self.run_files(cohort, RECEIPT, lambda entry: entry.trains),
                "predict": self.run_files(cohort, "predictions.csv"),
                "explain": self.explanation_files(cohort) + self.reconstruction_errors(cohort),
                "metrics": [f"{self.results}/{name}.csv" for name in ("metrics", "summary", "comparisons")],
            }
            files += [file for name in list(stages)[: list(stages).index(stage) + 1] for file in stages[name]]
        return list(dict.fromkeys(files))

    def report_inputs(self) -> list[str]:
        files = self.target("metrics")
        for cohort in self.config.run:
            files += self.run_files(cohort, "history.csv", lambda entry: entry.trains)
            for name in ("evidence.npz", "prototypes.csv") if cohort.study == MAMMOGRAPHY else ():
                files += self.run_files(cohort, name, lambda entry: entry.trains)
        return files + [self.config["published_figures"]] * bool(self.config["published_figures"])

    @staticmethod
    def report_assets() -> list[str]:
        return sorted(str(file) for file in (PACKAGE / "report" / "assets").iterdir())

    def report_cohorts(self) -> list[dict[str, Any]]:
        return [
            {
                "name": cohort.name,
                "study": cohort.study,
                "keys": cohort.keys,
                "store": self.store_file(cohort, ""),
                "vectors": self.vector_files(cohort) if cohort.study == KIDNEY else [],
                "reconstruction_errors": self.reconstruction_errors(cohort),
                "entries": [
                    vars(entry) | {"trains": entry.trains, "seeds": self.config.seeds_of(entry)}
                    for entry in cohort.entries.values()
                ],
            }
            for cohort in self.config.run
        ]
