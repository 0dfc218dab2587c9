"""Logistic regressions that scikit-learn fits and a model folder stores."""

import numpy as np
import torch
from torch import Tensor, nn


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
