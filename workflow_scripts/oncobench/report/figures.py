"""The report's figures. Colours are Okabe and Ito's colour-blind safe set, and line styles differ too."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from oncobench.cohorts.study import Picture
from oncobench.report.results import CohortResults
from oncobench.storage.files import atomic, data_address
from oncobench.storage.tables import read_csv

COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"]
STYLES = [{"color": colour, "linestyle": line} for line, colour in product(["-", "--", ":", "-."], COLOURS)]
MARKERS = "osD^vPX"
CHANCE: dict[str, Any] = {"color": "#999999", "linewidth": 0.8, "linestyle": ":"}
WIDTH = 11
matplotlib.rcParams.update(
    {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False, "font.size": 9, "pdf.fonttype": 42}
)


@dataclass
class Plot:
    """A figure of the report."""

    name: str
    caption: str
    figure: Figure

    def save(self, path: Path, title: str) -> Picture:
        """Save it as PDF, and give it as a picture for the page."""
        self.figure.suptitle(title, fontsize=10, x=0.01, ha="left")
        address = data_address(lambda stream: self.figure.savefig(stream, format="png", dpi=110), "png")
        self.figure.set_layout_engine("none")  # already laid out
        with atomic(path) as scratch:
            self.figure.savefig(scratch, metadata={"CreationDate": None})
        return Picture(address, self.caption)


def _styles(cohort: CohortResults) -> dict[str, dict[str, Any]]:
    return {model: STYLES[position % len(STYLES)] for position, model in enumerate(cohort.models)}


def _panels(count: int, per_row: int, height: float) -> tuple[Figure, list[Any]]:
    rows = math.ceil(count / per_row)
    figure = Figure((WIDTH, rows * height + 0.4), layout="constrained")
    return figure, [figure.add_subplot(rows, per_row, position + 1) for position in range(count)]


def _legend(figure: Figure, axes: Any) -> None:
    handles, labels = axes.get_legend_handles_labels()
    if handles:
        figure.legend(handles, labels, loc="outside lower center", ncols=min(5, len(handles)), frameon=False)


def curves(cohort: CohortResults) -> Iterator[Plot]:
    """The task's charts, side by side."""
    charts, styles = cohort.task.curves(cohort.predictions, cohort.words.classes[1]), _styles(cohort)
    if not charts:
        return
    figure, panels = _panels(len(charts), len(charts), 3.6 + 0.2 * math.ceil(len(cohort.models) / 5))
    for axes, chart in zip(panels, charts, strict=True):
        for model, line in chart.lines.items():
            axes.plot(*line, label=model, marker=chart.marker, markersize=3, **styles[model])
        axes.plot(*chart.chance, **CHANCE)
        axes.set(title=chart.title, xlabel=chart.across, ylabel=chart.up, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    _legend(figure, panels[0])
    yield Plot(
        "curves", "Test curves, averaged over seeds. Dotted grey lines mark chance, or perfect calibration.", figure
    )


def confusion(cohort: CohortResults) -> Iterator[Plot]:
    """Where the models decide between the strata."""
    if "prediction" not in cohort.task.decisions:
        return
    figure, panels = _panels(len(cohort.models), 5, 1.9)
    for axes, (model, runs) in zip(panels, cohort.predictions.items(), strict=True):
        counts = np.mean(
            [
                np.bincount(2 * run.label.to_numpy(int) + run.prediction.to_numpy(int), minlength=4).reshape(2, 2)
                for run in runs
            ],
            0,
        )
        shares = counts / counts.sum(1, keepdims=True).clip(1)
        axes.pcolormesh([-0.5, 0.5, 1.5], [-0.5, 0.5, 1.5], shares, cmap="Blues", vmin=0, vmax=1)
        for (row, column), count in np.ndenumerate(counts):
            axes.text(
                column,
                row,
                f"{count:.1f}",
                ha="center",
                va="center",
                color="white" if shares[row, column] > 0.55 else "black",
            )
        axes.set(
            title=model,
            xticks=[0, 1],
            yticks=[0, 1],
            xticklabels=cohort.words.classes,
            yticklabels=cohort.words.classes,
            ylim=(1.5, -0.5),
            aspect="equal",
        )
    yield Plot(
        "confusion", "Confusion matrices: the truth in rows, the prediction in columns, averaged over seeds.", figure
    )


def training(cohort: CohortResults) -> Iterator[Plot]:
    """The loss and the validation score of every seed and fold."""
    histories = {name: list(map(read_csv, model.histories)) for name, model in cohort.models.items() if model.trained}
    histories = {model: seeds for model, seeds in histories.items() if len(seeds[0])}
    if not histories:
        return
    figure, panels = _panels(len(histories), 4, 2.0)
    for axes, (model, seeds) in zip(panels, histories.items(), strict=True):
        right = axes.twinx()
        for history in (fold for seed in seeds for _, fold in seed.groupby("fold")):
            axes.plot(history.epoch, history.loss, color=COLOURS[1], linewidth=0.7, linestyle="--")
            right.plot(
                history.epoch,
                history[f"validation_{cohort.task.lead}"],
                color=COLOURS[0],
                linewidth=0.7,
                marker="o",
                markersize=4,
                markevery=(history.selected == 1).tolist(),
            )
        axes.set(title=model, xlabel="Epoch")
        axes.tick_params("y", colors=COLOURS[1])
        right.set_ylim(0, 1.05)
        right.tick_params("y", colors=COLOURS[0])
    yield Plot(
        "training",
        f"Training loss (dashed, left) and validation {cohort.task.headline[cohort.task.lead]} (solid, right) "
        "of every seed and fold. Dots mark the kept epochs.",
        figure,
    )


def explanation_quality(cohort: CohortResults) -> Iterator[Plot]:
    """For the models whose patches were scored."""
    styles = {
        model: style
        for model, style in _styles(cohort).items()
        if cohort.row(model, "iou1") and cohort.row(model, "auc")
    }
    if not styles:
        return
    allowances = sorted({float(name[5:]) for name in cohort.summary.metric if name.startswith("froc_")})
    figure, (overlap, faithful, found) = _panels(3, 3, 3.8)
    for position, (model, style) in enumerate(styles.items()):
        marker, accuracy = MARKERS[position % len(MARKERS)], cohort.row(model, "auc")
        for axes, metric in ((overlap, "iou1"), (faithful, "faithfulness")):
            if quality := cohort.row(model, metric):
                axes.plot(
                    [quality.ci_low, quality.ci_high, np.nan, quality.mean, quality.mean],
                    [accuracy.mean] * 3 + [accuracy.ci_low, accuracy.ci_high],
                    color=style["color"],
                    linewidth=0.8,
                )
                axes.plot(quality.mean, accuracy.mean, marker, color=style["color"], label=cohort.label(model))
        points = [cohort.row(model, f"froc_{allowance:g}") for allowance in allowances]
        found.plot(
            allowances,
            [point.mean if point else np.nan for point in points],
            marker=marker,
            markersize=4,
            **style,
        )
    overlap.set(title="Accuracy and localisation", xlabel="IoU of the top patch", ylabel="AUC")
    faithful.set(title="Accuracy and faithfulness", xlabel="Drop in probability beyond random patches", ylabel="AUC")
    found.set(
        title="FROC", xlabel="False alarms per image", ylabel="Malignant lesions found", xscale="log", ylim=(0, 1.02)
    )
    found.set_xticks(allowances, [f"{allowance:g}" for allowance in allowances])
    found.minorticks_off()
    _legend(figure, overlap)
    yield Plot(
        "explanations",
        "Accuracy against the quality of explanations, with 95% intervals. Up and to the right is better.",
        figure,
    )
