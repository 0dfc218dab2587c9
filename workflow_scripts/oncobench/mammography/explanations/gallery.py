"""Choosing the explanations that the page shows, from each model's first seed."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd
from PIL import Image, ImageDraw

from oncobench.cohorts.sheets import sample_numbers
from oncobench.cohorts.study import Illustration, Picture
from oncobench.imaging.geometry import cut, patch_boxes, unpack_outline
from oncobench.mammography.explanations.evidence import Evidence, load_evidence
from oncobench.mammography.explanations.pictures import FONT, THUMBNAIL, Film, draw_case, embedded, strip, top_patches
from oncobench.mammography.store import ImageStore
from oncobench.mammography.study import Pictured
from oncobench.storage.files import atomic
from oncobench.storage.tables import read_csv

# With these, a cohort of eight models stays below 15 MB.
PROTOTYPES_SHOWN, NEIGHBOURS_SHOWN = 12, 6
LEGEND = (
    "Blue outlines the true lesions. Orange, pink and yellow mark the top three patches for the predicted class, which "
    "are enlarged beside the film."
)
ABOUT_PROTOTYPES = (
    " Each stands beside the prototype that it matches. On the right is the first prototype in its own training film."
)
# By label and call: the title, and how many to show.
CASES = {
    (1, 1): ("Surest cancer found", 1),
    (0, 0): ("Surest right call of benign", 1),
    (1, 0): ("Cancer missed", 3),
    (0, 1): ("False alarm", 3),
}
GALLERY_ROWS = 50


def illustrate(
    pictured: dict[str, Pictured], manifest: pd.DataFrame, figure_path: Callable[[str], Path]
) -> list[Illustration]:
    """One for each model that points at patches."""
    shown = []
    for model, own in pictured.items():
        store, folds = ImageStore(own.store), load_evidence(own.evidence)
        if not folds[0].scores.shape[1]:
            continue
        shown.append(
            Illustration(model, LEGEND + ABOUT_PROTOTYPES * folds[0].has_prototypes, _cases(manifest, store, folds))
        )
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
    """The surest calls of each kind, with one image per patient."""
    samples, numbers = manifest.set_index("sample_id"), sample_numbers(manifest)
    tables = (
        pd.DataFrame(
            {"probability": own.probability, "call": own.prediction, "fold": fold, "row": range(len(own.samples))},
            own.samples,
        )
        for fold, own in enumerate(folds)
    )
    cases, pictures = pd.concat(tables).join(samples[["label", "patient_id"]]), []
    for (label, call), (title, count) in CASES.items():
        own = cases[(cases.label == label) & (cases.call == call)].sort_values("probability", ascending=not call)
        for case in own.drop_duplicates("patient_id")[:count].itertuples():
            evidence = folds[case.fold]
            sources = evidence.source_samples[top_patches(evidence, case.row)[:1]] if evidence.has_prototypes else []
            picture = draw_case(_film(store, case.Index), evidence, case.row, *(_film(store, name) for name in sources))
            caption = (
                f"{title}: sample {numbers[case.Index]}, with a probability of malignancy of {case.probability:.2f}."
            )
            pictures.append(Picture(embedded(picture), caption))
    return pictures


def _film(store: ImageStore, sample: str) -> Film:
    """A lesion is outlined by its mask, or else by its box."""
    outlines = []
    for lesion in store.boxed[store.boxed.sample_id == sample].itertuples():
        box = np.array([lesion.x0, lesion.y0, lesion.x1, lesion.y1])
        if lesion.outline:
            contours = cv2.findContours(
                unpack_outline(lesion.outline, box), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
            )[0]
            outlines += [contour[:, 0] + box[:2] for contour in contours]
        else:
            outlines.append(box[[[0, 1], [2, 1], [2, 3], [0, 3]]])
    return Film(store.shareable(sample), outlines)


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
