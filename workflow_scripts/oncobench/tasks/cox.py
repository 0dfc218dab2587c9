"""Cox's partial likelihood, with Efron's treatment of ties."""

import numpy as np


class RiskSets:
    """Who is still at risk at each event."""

    def __init__(self, time: np.ndarray, event: np.ndarray) -> None:
        self.times, self.places = np.unique(time, return_inverse=True)
        self.event = event == 1
        self.at = np.sort(self.places[self.event])  # the place of each event's time
        # Efron: each of several events at one time finds a further share of their patients gone.
        self.gone = (np.arange(len(self.at)) - self.at.searchsorted(self.at)) / np.bincount(self.at)[self.at]

    def sums(self, values: np.ndarray) -> np.ndarray:
        """For each event, the total of the patients' values over its risk set."""
        leaving, tied = np.zeros((2, len(self.times), *values.shape[1:]))
        np.add.at(leaving, self.places, values)
        np.add.at(tied, self.places[self.event], values[self.event])
        return leaving[::-1].cumsum(0)[::-1][self.at] - (self.gone * tied[self.at].T).T

    def surprise(self, scores: np.ndarray) -> tuple[float, np.ndarray]:
        """Minus the logarithm of the partial likelihood, and each patient's expected number of events."""
        scores = np.maximum(scores - scores.max(), -300)
        hazards = np.exp(scores)
        totals = self.sums(hazards)
        exposure, spared = (np.bincount(self.at, part / totals, len(self.times)) for part in (1, self.gone))
        expected = hazards * (exposure.cumsum()[self.places] - self.event * spared[self.places])
        return float(np.log(totals).sum() - scores[self.event].sum()), expected

    def log_hazard(self, scores: np.ndarray, horizon: float) -> float:
        """The logarithm of the cumulative hazard by the horizon, for a score of 0."""
        totals = self.sums(np.exp(np.maximum(scores - scores.max(), -300)))
        return float(np.log((1 / totals)[self.times[self.at] <= horizon].sum()) - scores.max())

    def information(self, columns: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """The second derivative of `surprise` by the coefficients of these columns."""
        hazards = np.exp(scores - scores.max())
        means = self.sums(columns * hazards[:, None]) / self.sums(hazards)[:, None]
        return (columns.T * self.surprise(scores)[1]) @ columns - means.T @ means

    def fit(self, columns: np.ndarray, penalty: float, lasso: bool = False) -> np.ndarray:
        """The coefficients under `penalty` times half their squares, or times their sizes."""
        from scipy.optimize import minimize  # slow to import, and not needed to predict

        # The lasso's corner becomes a bound once each coefficient is a difference of two that cannot be negative.
        design = np.hstack([columns, -columns]) if lasso else columns

        def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
            surprise, expected = self.surprise(design @ point)
            cost, slope = (point.sum(), 1) if lasso else (point @ point / 2, point)
            return surprise + penalty * cost, (expected - self.event) @ design + penalty * slope

        bounds, options = [(0, None)] * design.shape[1] if lasso else None, {"ftol": 1e-12}
        found = minimize(
            objective, np.zeros(design.shape[1]), jac=True, method="L-BFGS-B", bounds=bounds, options=options
        ).x
        return np.asarray(np.subtract(*np.split(found, 2)) if lasso else found)
