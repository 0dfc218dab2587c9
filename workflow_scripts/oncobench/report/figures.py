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
from oncobench.storage.user_table import column_key
from oncobench.tasks.base import Panel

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
    """The task's charts of all models, and then those of each."""
    if not cohort.predictions:
        return
    charts = [chart for chart in cohort.task.curves(cohort.predictions, cohort.words.classes[1]) if chart.lines]
    if charts:
        figure, panels = _panels(len(charts), 2, 4.2)
        for axes, chart in zip(panels, charts, strict=True):
            _draw(axes, chart, _styles(cohort))
        _legend(figure, panels[0])
        caption = "Averaged over seeds. Dotted grey lines mark chance, perfect calibration, or treating all or none."
        yield Plot("curves", caption, figure)
    if charts := cohort.task.curves_of_each(cohort.predictions):
        figure, panels = _panels(len(charts), 2, 4.0)
        for axes, chart in zip(panels, charts, strict=True):
            _draw(axes, chart, {name: {"color": COLOURS[name.startswith("higher")]} for name in chart.lines})
            axes.legend(frameon=False, loc="lower left")
        caption = (
            "Kaplan-Meier curves for the first seed. The groups were divided at the training patients' median risk."
        )
        yield Plot("risk-groups", caption, figure)


def _draw(axes: Any, chart: Panel, styles: dict[str, dict[str, Any]]) -> None:
    for name, line in chart.lines.items():
        drawstyle = "steps-post" if chart.steps else "default"
        axes.plot(*line, label=name, marker=chart.marker, markersize=3, drawstyle=drawstyle, **styles[name])
    if chart.chance:
        axes.plot(*chart.chance, **CHANCE)
    (left, right), (low, high) = (
        limits + np.ptp(limits) * np.array([-0.02, 0.02]) for limits in (chart.span, chart.height)
    )
    axes.set(title=chart.title, xlabel=chart.across, ylabel=chart.up, xlim=(left, right), ylim=(low, high))
    for row, (name, times) in enumerate(chart.followed.items()):
        below = {"xycoords": axes.get_xaxis_transform(), "xytext": (0, -44 - 11 * row), "textcoords": "offset points"}
        axes.annotate("At risk" * (not row), (left, 0), **below | {"xytext": (0, -32)})
        for tick in (tick for tick in axes.get_xticks() if left <= tick <= right):
            axes.annotate(f"{(times >= tick).sum()}", (tick, 0), ha="center", **below, **styles[name])


def forest(cohort: CohortResults) -> Iterator[Plot]:
    """The lead metric in each group that was left out in turn."""
    by, lead = cohort.design.split_by, cohort.task.lead
    groups = [
        name for name in dict.fromkeys(cohort.summary.subset) if by and name.startswith(f"{column_key(by.column)}: ")
    ]
    if not groups or cohort.folds == 1:
        return
    figure, (axes,) = _panels(1, 1, 1.2 + (len(groups) + 1) * (0.2 + 0.07 * len(cohort.models)))
    names: dict[int, str] = {}
    for place, (model, style) in enumerate(_styles(cohort).items()):
        rows = {line: row for line, group in enumerate([*groups, "all"]) if (row := cohort.row(model, lead, group))}
        heights = np.array(list(rows)) + 0.7 * ((place + 0.5) / len(cohort.models) - 0.5)
        axes.hlines(
            heights, [row.ci_low for row in rows.values()], [row.ci_high for row in rows.values()], style["color"]
        )
        axes.plot(
            [row.mean for row in rows.values()],
            heights,
            MARKERS[place % len(MARKERS)],
            color=style["color"],
            label=model,
        )
        for line, row in rows.items():
            pairs = cohort.row(model, "pairs", row.subset).mean
            names.setdefault(line, f"{row.subset}\n{row.positives:,} of {row.n:,}; {pairs:,.0f} pairs")
    axes.axvline(cohort.task.chance, **CHANCE)
    axes.set(xlabel=cohort.task.headline[lead], yticks=list(names), yticklabels=list(names.values()), xlim=(0, 1.01))
    axes.invert_yaxis()
    _legend(figure, axes)
    caption = f"Each group is scored by models that never saw it. Its label counts those who {cohort.words.positives}."
    yield Plot("forest", caption, figure)


def confusion(cohort: CohortResults) -> Iterator[Plot]:
    """Where the models decide between the strata."""
    decided = {model: runs for model, runs in cohort.predictions.items() if cohort.row(model, "sensitivity")}
    if not decided:
        return
    figure, panels = _panels(len(decided), 5, 1.9)
    for axes, (model, runs) in zip(panels, decided.items(), strict=True):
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
