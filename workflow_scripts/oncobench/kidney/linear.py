"""Regressions that the task fits and a model folder stores."""

import numpy as np
import torch
from torch import Tensor, nn

from oncobench.errors import InputError, ModelError, suggest
from oncobench.kidney.columns import Coding, Term
from oncobench.storage.files import Json
from oncobench.storage.user_table import column_key
from oncobench.tasks.base import Columns, Task, among
from oncobench.training.model import Context
from oncobench.training.samples import Batch

Choice = tuple[float, bool]  # a strength, and whether the penalty is the lasso
LEVEL = "\n"  # between a column and the place of one of its words, which may hold any other character


def linear_terms(terms: list[str], context: Context) -> list[str]:
    """The terms, with a column of words replaced by a test for each word: words have no order."""
    coding: Coding = context["coding"]
    if not context.get("words_are_unordered"):  # some stored models read a word as its place in the alphabet
        return terms
    expanded = []
    for term in terms:
        worded = [
            test for test in term.split("|") if "=" not in test and not coding[column_named(test, coding)]["numeric"]
        ]
        if worded and "|" in term:
            raise ModelError(f"in '{term}', {worded[0]} holds words, so it needs a test such as {worded[0]}=WORD.")
        name = column_named(term, coding) if worded else ""
        expanded += [f"{name}{LEVEL}{place}" for place in range(len(coding[name]["levels"]))] if worded else [term]
    return expanded


def term_columns(batch: Batch, coding: Coding, terms: list[str]) -> Tensor:
    """A column per term. A term is a predictor's NAME, or tests such as NAME=VALUE|OTHER=VALUE."""
    return torch.stack([_term_values(batch, coding, term) for term in terms], 1)


def column_named(written: str, coding: Coding) -> str:
    """The predictor that a setting names."""
    if (name := column_key(written)) not in coding:
        raise InputError(
            f"A model reads the column '{name}', which is not a predictor of this cohort. {suggest(name, coding)}"
        )
    return name


def _term_values(batch: Batch, coding: Coding, term: str) -> Tensor:
    if LEVEL in term:
        name, _, place = term.partition(LEVEL)
        return (batch["columns.raw"][:, list(coding).index(name)] == int(place)).float()
    if "|" in term:
        return term_columns(batch, coding, term.split("|")).amax(1)
    name, _, value = term.partition("=")
    name = column_named(name, coding)
    values = batch["columns.raw"][:, list(coding).index(name)]
    if not value:
        return values
    try:
        return (
            values == (float(value) if coding[name]["numeric"] else coding[name]["levels"].index(value.lower()))
        ).float()
    except ValueError:
        raise InputError(f"A model tests for '{term}', but that column has no such value.") from None


class LinearScore(nn.Module):
    """Blanks (NaN) take the training mean. Scaling is folded into the weights."""

    centre: Tensor
    weight: Tensor
    bias: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        for name, shape in (("centre", [width]), ("weight", [width]), ("bias", [])):
            self.register_buffer(name, torch.zeros(shape, dtype=torch.float64))

    def forward(self, values: Tensor) -> Tensor:
        return (values.double() - self.centre).nan_to_num() @ self.weight + self.bias

    def fit(self, values: Tensor, task: Task, targets: Columns, strength: float, lasso: bool = False) -> "LinearScore":
        """`strength` is one over the penalty on the standardised coefficients."""
        if len(values) > 1:
            self.centre = values.double().nanmean(0).nan_to_num()
            centred = (values.double() - self.centre).nan_to_num()
            scale = centred.std(0).clamp(min=1e-9)
            coefficients, intercept = task.regress((centred / scale).cpu().numpy(), targets, strength, lasso)
            self.weight, self.bias = scale.new_tensor(coefficients) / scale, scale.new_tensor(intercept)
        return self

    def coefficients(self, terms: list[Term], values: Tensor, task: Task, targets: Columns, strength: float) -> Json:
        """Each term's coefficient in its own units, with its standard error. The arguments are those of `fit`."""
        centred = (values.double() - self.centre).nan_to_num().numpy()
        varies, found = centred.std(0) > 1e-9, {}
        scale = np.where(varies, centred.std(0, ddof=1), 1)
        covariance = task.covariance(centred / scale, targets, self(values).numpy(), strength) / np.outer(scale, scale)
        first = {term.predictor: place for place, term in enumerate(terms) if term.level == 0}
        for place, term in enumerate(terms):
            contrast = np.zeros(len(terms))
            contrast[place] = 1 / term.scale
            if term.level and term.predictor in first:
                contrast[first[term.predictor]] = -1
            if varies[place] and term.level != 0:
                found[term.name] = [
                    float(contrast @ self.weight.numpy()),
                    float(contrast @ covariance @ contrast) ** 0.5,
                ]
        return found


def named_term(written: str, coding: Coding) -> Term:
    """One of `linear_terms`, as a reader should see it."""
    name, _, place = written.partition(LEVEL)
    return Term(name, f"{name}={coding[name]['levels'][int(place)]}", level=int(place)) if place else Term(name, name)


def deal(labels: np.ndarray, count: int) -> np.ndarray:
    """An inner fold for each patient, with each stratum spread evenly."""
    order = torch.randperm(len(labels)).numpy()
    return np.argsort(order[np.argsort(labels[order], kind="stable")]) % count


def out_of_fold(values: Tensor, task: Task, targets: Columns, folds: np.ndarray, choice: Choice) -> np.ndarray:
    """Each patient's score from a fit on the other inner folds."""
    scores = np.zeros(len(values))
    for held in (folds == fold for fold in np.unique(folds)):
        learner = LinearScore(values.shape[1]).fit(values[~held], task, among(targets, ~held), *choice)
        scores[held] = learner(values[held]).numpy()
    return scores
