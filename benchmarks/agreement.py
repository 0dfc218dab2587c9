"""Whether a baseline's result and the product's are the same, and the figure that says so."""

import numpy as np


def within(limit: float, what: str):
    def check(expected, found) -> tuple[bool, str]:
        gap = float(np.abs(np.asarray(expected) - np.asarray(found)).max())
        return gap <= limit, f"{what} within {gap:.1g}"

    return check


def correlated(least: float, what: str):
    def check(expected, found) -> tuple[bool, str]:
        lowest = min(
            np.corrcoef(np.ravel(one), np.ravel(other))[0, 1] for one, other in zip(expected, found, strict=True)
        )
        return lowest >= least, f"{what} correlate {lowest:.3f}"

    return check


CHECKS = {
    "image": correlated(0.95, "pixels"),
    "preprocess": correlated(0.95, "pixels"),
    "inference": within(0.02, "probabilities"),
    "training": within(0.02, "probabilities"),
    "schedule": within(0.02, "probabilities"),
    "patches": within(16, "centres (pixels)"),
    "slides": correlated(0.999, "vectors"),
    "kidney": within(0.05, "mean AUC"),
    "attention": within(0.02, "mean AUC"),
    "optimiser": within(1e-4, "outputs"),
    "scheduler": within(0, "finished jobs"),
    "bootstrap": within(1e-9, "all resamples"),
    "survival": within(1e-5, "five resamples"),
    "demo": within(0.05, "mean AUC"),
    "stacked": within(0.05, "mean AUC"),
    "predict_patient": within(1e-6, "probabilities"),
    "predict_films": within(0.02, "probabilities"),
    "kidney_paper": within(0.05, "mean AUC"),
    "download": within(0, "intact files"),
}
