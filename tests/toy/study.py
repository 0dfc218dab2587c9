"""A third study, as small as it can be: a sample is a text, and a model sees how often some letters occur in it."""

from dataclasses import dataclass
from pathlib import Path

from oncobench.cohorts.jobs import InspectShard
from oncobench.cohorts.study import Study
from oncobench.config.keys import Cohort
from oncobench.training.jobs import ModelInputs
from oncobench.workflow.job import Stage


@dataclass
class TextCohort(Cohort):
    default_models = ("counts",)
    letters: str = "ab"


@dataclass(frozen=True)
class CountLetters(InspectShard):
    stage = Stage("", 1)
    letters: str

    def run(self, trace):
        from oncobench.toy.learning import count_letters

        count_letters(self)


@dataclass(frozen=True)
class Counts(ModelInputs):
    inspected: Path

    def training(self, lesson, trace):
        from oncobench.toy.learning import training

        return training(self.inspected, lesson)

    def scorer(self, model, samples):
        from oncobench.toy.learning import Trained

        return Trained(self.inspected, model)


class Texts(Study):
    keys = TextCohort

    def store_name(self, cohort):
        return cohort.letters

    def inspect(self, plan, index, shard):
        at, cohort = plan.at(plan.store_name, f"shard{shard}"), plan.cohort
        return CountLetters(at, index.samples, index.lesions_or_scans, shard, cohort.shards, cohort.letters)

    def model_inputs(self, plan, spec, seed):
        return Counts(plan.store.inspected)

    def borrowed_inputs(self, plan, lender, spec):
        return Counts(plan.store.inspected)
