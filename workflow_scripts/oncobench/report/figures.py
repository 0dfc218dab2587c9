"""The report's figures: one chart each, so that they fit a column or a phone. Colours suit colour-blind readers."""

import io
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from oncobench.errors import listed
from oncobench.report.results import CohortResults
from oncobench.storage.tables import read_csv
from oncobench.storage.user_table import column_key
from oncobench.tasks.base import Panel

COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#882255"]
STYLES = [{"color": colour, "linestyle": line} for line, colour in product(["-", "--", ":", "-."], COLOURS)]
MARKERS = "osD^vPX*"
CHANCE: dict[str, Any] = {"color": "#999999", "linewidth": 0.8, "linestyle": ":"}
WIDTH = 4.0  # inches
matplotlib.rcParams.update(
    {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False, "legend.frameon": False}
)
matplotlib.rcParams.update(
    {"font.size": 9, "legend.fontsize": 8, "pdf.fonttype": 42, "svg.fonttype": "none", "svg.hashsalt": ""}
)


@dataclass
class Plot:
    """A figure of the report."""

    name: str
    caption: str
    figure: Figure

    def render(self, kind: str) -> bytes:
        """As `svg` or `pdf`, without a date, so that equal results give equal files."""
        stream = io.BytesIO()
        self.figure.savefig(stream, format=kind, metadata={"Date" if kind == "svg" else "CreationDate": None})
        self.figure.set_layout_engine("none")  # already laid out
        return stream.getvalue()


def _axes(cohort: CohortResults, title: str, height: float, entries: int = 0) -> Any:
    """With room for a legend of so many entries."""
    figure = Figure((WIDTH, height + 0.17 * math.ceil(entries / 2)), layout="constrained")
    return figure.add_subplot(title=title + " (synthetic)" * cohort.design.synthetic)


def _finished(name: str, caption: str, axes: Any) -> Plot:
    handles, labels = axes.get_legend_handles_labels()
    if handles:
        axes.figure.legend(handles, labels, loc="outside lower center", ncols=2)
    return Plot(name, caption, axes.figure)


def _styles(cohort: CohortResults) -> dict[str, dict[str, Any]]:
    return {model: STYLES[position % len(STYLES)] for position, model in enumerate(cohort.models)}


def curves(cohort: CohortResults) -> Iterator[Plot]:
    """The task's charts of all models."""
    for chart in cohort.task.curves(cohort.predictions, cohort.words.classes[1]) if cohort.predictions else ():
        if chart.needs_everyone and cohort.partial:
            lines = {model: line for model, line in chart.lines.items() if model not in cohort.partial}
            caption = f"{chart.caption} It leaves out {listed(cohort.partial)}, which scored fewer {cohort.words.unit}."
            chart = replace(chart, lines=lines, caption=caption)
        if chart.lines:
            yield _chart(cohort, chart.title.lower().replace(" ", "-"), chart, _styles(cohort))


def curves_of_each(cohort: CohortResults) -> Iterator[Plot]:
    """The task's charts that show one model each."""
    for chart in cohort.task.curves_of_each(cohort.predictions):
        styles = {name: {"color": COLOURS[name.startswith("higher")]} for name in chart.lines}
        yield _chart(cohort, f"{chart.title}-risk-groups", chart, styles)


def _chart(cohort: CohortResults, name: str, chart: Panel, styles: dict[str, dict[str, Any]]) -> Plot:
    axes = _axes(cohort, chart.title, 3.6, len(chart.lines))
    for label, line in chart.lines.items():
        drawstyle = "steps-post" if chart.steps else "default"
        axes.plot(*line, label=label, marker=chart.marker, markersize=3, lw=1.2, drawstyle=drawstyle, **styles[label])
    if chart.chance:
        axes.plot(*chart.chance, **CHANCE)
    across, up = (limits + np.ptp(limits) * np.array([-0.02, 0.02]) for limits in (chart.span, chart.height))
    axes.set(xlabel=chart.across, ylabel=chart.up, xlim=across, ylim=up)
    below = {"xycoords": axes.get_xaxis_transform(), "textcoords": "offset points"}
    for row, (label, times) in enumerate(chart.followed.items()):
        axes.annotate("At risk" * (not row), (across[0], 0), (0, -32), **below)
        for tick in (tick for tick in axes.get_xticks() if across[0] <= tick <= across[1]):
            axes.annotate(
                f"{(times >= tick).sum()}", (tick, 0), (0, -44 - 11 * row), ha="center", **below, **styles[label]
            )
    return _finished(name, chart.caption, axes)


def forest(cohort: CohortResults) -> Iterator[Plot]:
    """The lead metric in each group that was left out in turn."""
    by, lead = cohort.design.split_by, cohort.task.lead
    subsets = dict.fromkeys(cohort.summary.subset)
    groups = [name for name in subsets if by and name.startswith(f"{column_key(by.column)}: ")]
    if not (by and groups) or cohort.folds == 1:
        return
    height = 1 + (len(groups) + 1) * (0.22 + 0.06 * len(cohort.models))
    axes, names = _axes(cohort, f"Each {by.column} left out", height, len(cohort.models)), dict[int, str]()
    for place, (model, style) in enumerate(_styles(cohort).items()):
        rows = {line: row for line, group in enumerate([*groups, "all"]) if (row := cohort.row(model, lead, group))}
        heights = np.array(list(rows)) + 0.7 * ((place + 0.5) / len(cohort.models) - 0.5)
        means, lows, highs = ([getattr(row, part) for row in rows.values()] for part in ("mean", "ci_low", "ci_high"))
        axes.hlines(heights, lows, highs, style["color"], lw=1)
        axes.plot(means, heights, MARKERS[place % len(MARKERS)], color=style["color"], markersize=4, label=model)
        for line, row in rows.items():
            pairs = cohort.row(model, "pairs", row.subset).mean
            names.setdefault(line, f"{row.subset[:24]}\n{row.positives:,} of {row.n:,}; {pairs:,.0f} pairs")
    axes.axvline(cohort.task.chance, **CHANCE)
    axes.set(xlabel=cohort.task.headline[lead], ylabel=by.column, xlim=(0, 1.02))
    axes.set_yticks(list(names), list(names.values()), fontsize=7.5)
    axes.invert_yaxis()
    caption = (
        "Each group is scored by models that never saw it, with 95% intervals. Its label counts those who "
        f"{cohort.words.positives}, and the pairs that could be compared. A group of under five patients has no row."
    )
    yield _finished("forest", caption, axes)


def training(cohort: CohortResults) -> Iterator[Plot]:
    """The loss and the validation score of every seed and fold."""
    lead = cohort.task.headline[cohort.task.lead]
    for model, own in cohort.models.items():
        histories = [fold for seed in map(read_csv, own.histories) for _, fold in seed.groupby("fold")]
        if not histories:
            continue
        axes = _axes(cohort, model, 2.2)
        right = axes.twinx()
        for history in histories:
            axes.plot(history.epoch, history.loss, color=COLOURS[1], linewidth=0.7, linestyle="--")
            kept = {"marker": "o", "markersize": 4, "markevery": (history.selected == 1).tolist()}
            right.plot(
                history.epoch, history[f"validation_{cohort.task.lead}"], color=COLOURS[0], linewidth=0.7, **kept
            )
        axes.set_xlabel("Epoch")
        axes.set_ylabel("Training loss", color=COLOURS[1])
        right.set_ylabel(f"Validation {lead}", color=COLOURS[0])
        right.set_ylim(0, 1.05)
        yield Plot(
            f"{model}-training", "Every seed and fold. The loss is dashed, and dots mark the kept epochs.", axes.figure
        )


def explanation_quality(cohort: CohortResults) -> Iterator[Plot]:
    """For the models whose patches were scored."""
    models = [model for model in cohort.models if cohort.row(model, "iou1") and cohort.row(model, "auc")]
    styles = {
        model: _styles(cohort)[model] | {"marker": MARKERS[place % len(MARKERS)]} for place, model in enumerate(models)
    }
    for metric, title, across in (
        ("iou1", "localisation", "IoU of the top patch with a lesion"),
        ("faithfulness", "faithfulness", "Drop in probability beyond random patches"),
    ):
        if points := {model: row for model in models if (row := cohort.row(model, metric))}:
            axes = _axes(cohort, f"Accuracy and {title}", 3.4, len(points))
            for model, quality in points.items():
                auc, colour = cohort.row(model, "auc"), styles[model]["color"]
                axes.hlines(auc.mean, quality.ci_low, quality.ci_high, colour, lw=0.8)
                axes.vlines(quality.mean, auc.ci_low, auc.ci_high, colour, lw=0.8)
                axes.plot(quality.mean, auc.mean, styles[model]["marker"], color=colour, label=model)
            axes.set(xlabel=across, ylabel="AUC")
            yield _finished(title, "With 95% intervals. Up and to the right is better.", axes)
    if allowances := sorted({float(name[5:]) for name in cohort.summary.metric if name.startswith("froc_")}):
        axes = _axes(cohort, "FROC", 3.4, len(models))
        for model, style in styles.items():
            found = [cohort.row(model, f"froc_{allowance:g}") for allowance in allowances]
            axes.plot(
                allowances, [row.mean if row else np.nan for row in found], markersize=4, lw=1.2, label=model, **style
            )
        axes.set(
            xlabel="False alarms per image", ylabel="Share of malignant lesions found", xscale="log", ylim=(0, 1.02)
        )
        axes.set_xticks(allowances, [f"{allowance:g}" for allowance in allowances])
        axes.minorticks_off()
        caption = "Lesions found as more false alarms are allowed, averaged over seeds. Up and to the left is better."
        yield _finished("froc", caption, axes)
