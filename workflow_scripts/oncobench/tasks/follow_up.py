"""Kaplan-Meier estimates and comparable pairs, for many weightings of the same patients at once.

`weights` are patients x weightings. At one time, events come before censorings.
"""

import numpy as np
from scipy.sparse import csr_array

from oncobench.tasks.roc import ratio, running_total


class KaplanMeier:
    """Of the event, and of censoring."""

    def __init__(self, time: np.ndarray, event: np.ndarray) -> None:
        self.times, self.places = np.unique(time, return_inverse=True)
        where, shape = (self.places, np.arange(len(time))), (len(self.times), len(time))
        self.events, self.leaving = (
            csr_array((event * 1.0, where), shape),
            csr_array((np.ones(len(time)), where), shape),
        )

    def _counts(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        leaving = self.leaving @ weights
        return self.events @ weights, leaving, leaving[::-1].cumsum(0)[::-1]

    def steps(self, weights: np.ndarray) -> np.ndarray:
        """At each of `times`, the chance of getting past it without the event."""
        events, _, at_risk = self._counts(weights)
        return 1 - events / np.maximum(at_risk, 1e-12)

    def risk(self, weights: np.ndarray, horizon: float) -> np.ndarray:
        """The share with the event by the horizon. Where follow-up ends earlier, the last estimate stands."""
        return np.where(weights.any(0), 1 - self.steps(weights)[self.times <= horizon].prod(0), np.nan)

    def still_followed(self, weights: np.ndarray, times: np.ndarray) -> np.ndarray:
        """The chance of not being censored before each time."""
        events, leaving, at_risk = self._counts(weights)
        staying = (1 - (leaving - events) / np.maximum(at_risk - events, 1e-12)).cumprod(0)
        return np.vstack([np.ones_like(staying[:1]), staying])[np.searchsorted(self.times, times)]


class Rivals:
    """Each case is compared with the first `reach` of the rivals.

    Those are a few whole blocks whose lengths are powers of two. With each block sorted by score beforehand, a running
    total gives the weight below any score, so the work grows as n log n and not with the number of pairs.
    """

    def __init__(self, case_scores: np.ndarray, rival_scores: np.ndarray, reach: np.ndarray) -> None:
        ranks = np.unique(np.concatenate([case_scores, rival_scores]), return_inverse=True)[1]
        own, theirs, span = ranks[: len(reach)], ranks[len(reach) :], len(ranks) + 1
        self.reach, self.levels = reach, []
        for level in range(int(reach.max(initial=0)).bit_length()):
            cases = np.flatnonzero(reach >> level & 1)
            keys, blocks = (np.arange(len(theirs)) >> level) * span + theirs, (reach[cases] >> level) - 1
            used = np.flatnonzero(np.isin(keys // span, blocks))
            order = used[np.argsort(keys[used])]
            edges = keys[order].searchsorted(blocks * span + np.array([0 * own, own, own + 1])[:, cases])
            self.levels.append((cases, order, edges))

    def __call__(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each case, the weight of its rivals with a lower score, ties counting half, and of all its rivals."""
        lower = np.zeros((len(self.reach), weights.shape[1]))
        for cases, order, (start, below, through) in self.levels:
            totals = running_total(weights[order])
            lower[cases] += (totals[below] + totals[through]) / 2 - totals[start]
        return lower, running_total(weights)[self.reach]


class Pairs:
    """The pairs of one fit's patients in which it is known who had the event first."""

    def __init__(self, time: np.ndarray, event: np.ndarray, score: np.ndarray) -> None:
        self.order = np.lexsort([event, -time])
        self.cases = np.flatnonzero(event)
        later = np.sort(-time[self.cases]).searchsorted(-time[self.cases])
        censored_no_earlier = np.sort(-time[~event]).searchsorted(-time[self.cases], "right")
        self.rivals = Rivals(score[self.cases], score[self.order], later + censored_no_earlier)

    def __call__(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each of `cases`, the weight of its concordant pairs and of all its pairs."""
        concordant, comparable = self.rivals(weights[self.order])
        return concordant * weights[self.cases], comparable * weights[self.cases]


def concordance(time: np.ndarray, event: np.ndarray, score: np.ndarray) -> float:
    """Harrell's C, which is NaN without a comparable pair."""
    concordant, comparable = Pairs(time, event == 1, score)(np.ones((len(time), 1)))
    return float(ratio(concordant.sum(), comparable.sum()))
