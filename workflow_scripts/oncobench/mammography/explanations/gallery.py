"""Choosing the explanations that the page shows, from each model's first seed."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw

from oncobench.cohorts.sheets import sample_numbers
from oncobench.cohorts.study import Illustration, Picture
from oncobench.imaging.geometry import cut, patch_boxes
from oncobench.mammography.explanations.evidence import Evidence, load_evidence
from oncobench.mammography.explanations.pictures import FONT, THUMBNAIL, draw_case, embedded, strip
from oncobench.mammography.store import ImageStore
from oncobench.mammography.study import Pictured
from oncobench.storage.files import atomic
from oncobench.storage.tables import read_csv

# With these, a page of five cohorts and seven models stays far below 15 MB.
PROTOTYPES_SHOWN, NEIGHBOURS_SHOWN = 12, 6
LEGEND = "Blue: the true lesion. Orange, pink and yellow: the top three patches for the predicted class."
GALLERY_ROWS = 100


def illustrate(
    pictured: dict[str, Pictured], manifest: pd.DataFrame, figure_path: Callable[[str], Path]
) -> list[Illustration]:
    """One for each model that points at patches."""
    shown = []
    for model, own in pictured.items():
        store, folds = ImageStore(own.store), load_evidence(own.evidence)
        if not folds[0].scores.shape[1]:
            continue
        shown.append(Illustration(model, LEGEND, _cases(manifest, store, folds)))
        if folds[0].has_prototypes:
            table = read_csv(own.prototypes).query("fold == 0").fillna({"name": ""})
            _add_gallery(shown[-1], table, folds[0], store, figure_path(f"{model}-prototypes.jpg"))
    return shown


def _add_gallery(shown: Illustration, table: pd.DataFrame, evidence: Evidence, store: ImageStore, file: Path) -> None:
    table = table.iloc[np.argsort(-(table.malignant_weight - table.benign_weight).abs().to_numpy(), kind="stable")]
    with atomic(file) as scratch:
        _full_gallery(table, evidence, store).save(scratch)
    by_class = table.groupby(table.malignant_weight > table.benign_weight).head(PROTOTYPES_SHOWN // 2)
    shown.prototypes, shown.file = len(table), file.name
    shown.gallery = [
        Picture(embedded(_neighbours(evidence, store, row.prototype, NEIGHBOURS_SHOWN)), _describe(row))
        for row in by_class.itertuples()
    ]


def _cases(manifest: pd.DataFrame, store: ImageStore, folds: list[Evidence]) -> list[Picture]:
    places = [(evidence, row) for evidence in folds for row in range(len(evidence.samples))]
    samples, probability = (
        np.concatenate([getattr(evidence, name) for evidence in folds]) for name in ("samples", "probability")
    )
    labels, numbers = (
        manifest.set_index("sample_id").label[samples].to_numpy(int),
        sample_numbers(manifest),
    )
    error = np.abs(labels - probability)
    chosen = {
        "Best malignant": (error + 1 - labels).argmin(),
        "Worst": error.argmax(),
        "Random": np.random.default_rng(0).integers(len(samples)),
    }
    return [
        Picture(
            embedded(
                draw_case(store.shareable(samples[case]), places[case][0], places[case][1], store.boxes(samples[case]))
            ),
            f"{title}: sample {numbers[samples[case]]}, {['benign', 'malignant'][labels[case]]}; "
            f"probability of malignancy {probability[case]:.2f}",
        )
        for title, case in chosen.items()
    ]


def _describe(prototype: Any) -> str:
    name = (
        prototype.name
        or prototype.category
        or prototype.lesion_type
        or ("a lesion" if prototype.hits else "no outlined lesion")
    )
    return (
        f"{prototype.prototype}: {name}. Weights: benign {prototype.benign_weight:.2f}, "
        f"malignant {prototype.malignant_weight:.2f}"
    )


def _neighbours(evidence: Evidence, store: ImageStore, prototype: int, count: int) -> Image.Image:
    boxes = patch_boxes(evidence.nearest_centres[prototype], store.size)
    return strip(
        cut(store.shareable(sample), box)
        for sample, box in zip(evidence.nearest_samples[prototype][:count], boxes, strict=False)
    )


def _full_gallery(table: pd.DataFrame, evidence: Evidence, store: ImageStore) -> Image.Image:
    count = evidence.nearest_samples.shape[1]
    width, height = 11 * THUMBNAIL, THUMBNAIL + 22
    sheet = Image.new("L", (width * -(-len(table) // GALLERY_ROWS), height * min(len(table), GALLERY_ROWS)), 255)
    for position, row in enumerate(table.itertuples()):
        left, top = position // GALLERY_ROWS * width, position % GALLERY_ROWS * height
        ImageDraw.Draw(sheet).text((left, top + 5), _describe(row), 0, FONT)
        sheet.paste(_neighbours(evidence, store, row.prototype, count), (left, top + 22))
    return sheet
