"""Logistic regressions that scikit-learn fits and a model folder stores."""

import numpy as np
import torch
from torch import Tensor, nn

from oncobench.errors import InputError, ModelError, suggest
from oncobench.kidney.columns import Coding
from oncobench.storage.user_table import column_key
from oncobench.training.model import Context
from oncobench.training.samples import Batch

LEVEL = "\n"  # between a column and the place of one of its words, which may hold any other character


def linear_terms(terms: list[str], context: Context) -> list[str]:
    """The terms, with a column of words replaced by a test for each word: words have no order."""
    coding: Coding = context["coding"]
    if not context.get("words_are_unordered"):  # some stored models read a word as its place in the alphabet
        return terms
    expanded = []
    for term in terms:
        worded = [test for test in term.split("|") if "=" not in test and not coding[_column(test, coding)]["numeric"]]
        if worded and "|" in term:
            raise ModelError(f"in '{term}', {worded[0]} holds words, so it needs a test such as {worded[0]}=WORD.")
        name = _column(term, coding) if worded else ""
        expanded += [f"{name}{LEVEL}{place}" for place in range(len(coding[name]["levels"]))] if worded else [term]
    return expanded


def term_columns(batch: Batch, coding: Coding, terms: list[str]) -> Tensor:
    """A column per term. A term is a predictor's NAME, or tests such as NAME=VALUE|OTHER=VALUE."""
    return torch.stack([_term_values(batch, coding, term) for term in terms], 1)


def _column(written: str, coding: Coding) -> str:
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
    name = _column(name, coding)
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

    def fit(self, values: Tensor, labels: np.ndarray, strength: float, lasso: bool = False) -> "LinearScore":
        """Class-balanced, so a score of 0 says nothing either way. `strength` is scikit-learn's C."""
        from sklearn.linear_model import LogisticRegression  # slow to import, and not needed to predict

        if len(np.unique(labels)) < 2:
            return self
        centre = values.double().nanmean(0).nan_to_num()
        centred = (values.double() - centre).nan_to_num()
        scale = centred.std(0).clamp(min=1e-9)
        options = {"l1_ratio": 1, "solver": "liblinear", "intercept_scaling": 10, "random_state": 0} if lasso else {}
        fitted = LogisticRegression(C=strength, class_weight="balanced", max_iter=1000, **options).fit(
            (centred / scale).cpu().numpy(), labels
        )
        self.centre, self.weight, self.bias = (
            centre,
            centre.new_tensor(fitted.coef_[0]) / scale,
            centre.new_tensor(fitted.intercept_[0]),
        )
        return self
