"""What jobs ask of a scheduler."""

from collections.abc import Callable
from dataclasses import dataclass

from oncobench.settings.plan import Plan, Wildcards
from oncobench.settings.registry import MAMMOGRAPHY

MOST_GROWTH = 4


def growing(megabytes: int | Callable[[Wildcards], int]) -> Callable[..., int]:
    """Memory grows on each retry, up to a cap: a long training is also retried at each time limit."""
    return lambda wildcards, attempt: (
        (megabytes(wildcards) if callable(megabytes) else megabytes) * min(attempt, MOST_GROWTH)
    )


@dataclass
class Needs:
    """For jobs that train or apply a model."""

    plan: Plan

    def _is_large(self, wildcards: Wildcards) -> bool:
        cohort, entry = self.plan.trainer(wildcards)
        return cohort.study == MAMMOGRAPHY and cohort["finetune"] and entry.settings["backbone"] != "tiny"

    def threads(self, wildcards: Wildcards) -> int:
        """Small networks run fastest as many single-threaded jobs."""
        return 4 if self._is_large(wildcards) else 1

    def memory(self, wildcards: Wildcards) -> int:
        return 16_000 if self._is_large(wildcards) else 3_000

    def minutes(self, wildcards: Wildcards) -> int:
        return 1440 if self._is_large(wildcards) else 240

    def gpu(self, wildcards: Wildcards) -> int:
        """Under `auto`, the multimodal networks stay on the CPU, where they are faster."""
        device = self.plan.config["device"]
        return int(device == "cuda" or (device == "auto" and self.plan.cohort(wildcards).study == MAMMOGRAPHY))

    def encoder_threads(self, wildcards: Wildcards) -> int:
        return 1 if "phantoms" in self.plan.cohort(wildcards).keys else 4

    def encoder_gpu(self, wildcards: Wildcards) -> int:
        cohort = self.plan.cohort(wildcards)
        released = cohort["source"] == "mmist-ccrcc" and not cohort["raw_scans"]
        return int(self.plan.config["device"] != "cpu" and not released)
