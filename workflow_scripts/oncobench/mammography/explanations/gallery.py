"""Choosing the explanations that the page shows, from each model's first seed."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw

from oncobench.imaging.geometry import cut, patch_boxes
from oncobench.mammography.explanations.evidence import Evidence, load_evidence
from oncobench.mammography.explanations.pictures import FONT, THUMBNAIL, draw_case, embedded, strip
from oncobench.mammography.store import ImageStore
from oncobench.report.results import CohortResults
from oncobench.report.sheets import sample_numbers
from oncobench.storage.tables import read_csv

# With these, a page of five cohorts and seven models stays far below 15 MB.
PROTOTYPES_SHOWN, NEIGHBOURS_SHOWN = 12, 6
GALLERY_ROWS = 100


def explanations(cohort: CohortResults, figures: Path) -> list[dict[str, Any]]:
    store, shown = ImageStore(Path(cohort.store, "inspected.csv")), []
    for model in cohort.descriptions:
        folder = cohort.run_folders(model)[0]
        folds = load_evidence(folder / "evidence.npz")
        if not folds[0].scores.shape[1]:
            continue
        section: dict[str, Any] = {"model": cohort.label(model), "cases": _cases(cohort, store, folds)}
        if folds[0].has_prototypes:
            table = read_csv(folder / "prototypes.csv").query("fold == 0").fillna({"name": ""})
            table = table.iloc[
                np.argsort(-(table.malignant_weight - table.benign_weight).abs().to_numpy(), kind="stable")
            ]
            file = f"{cohort.name}-{model}-prototypes.jpg"
            _full_gallery(table, folds[0], store).save(figures / file)
            by_class = table.groupby(table.malignant_weight > table.benign_weight).head(PROTOTYPES_SHOWN // 2)
            gallery = [
                {
                    "text": _describe(row),
                    "address": embedded(_neighbours(folds[0], store, row.prototype, NEIGHBOURS_SHOWN)),
                }
                for row in by_class.itertuples()
            ]
            section |= {"gallery": gallery, "prototypes": len(table), "file": file}
        shown.append(section)
    return shown


def _cases(cohort: CohortResults, store: ImageStore, folds: list[Evidence]) -> list[dict[str, str]]:
    places = [(evidence, row) for evidence in folds for row in range(len(evidence.samples))]
    samples, probability = (
        np.concatenate([getattr(evidence, name) for evidence in folds]) for name in ("samples", "probability")
    )
    labels, numbers = (
        cohort.manifest.set_index("sample_id").label[samples].to_numpy(int),
        sample_numbers(cohort.manifest),
    )
    error = np.abs(labels - probability)
    chosen = {
        "Best malignant": (error + 1 - labels).argmin(),
        "Worst": error.argmax(),
        "Random": np.random.default_rng(0).integers(len(samples)),
    }
    return [
        {
            "text": f"{title}: sample {numbers[samples[case]]}, {cohort.classes[labels[case]]}; "
            f"probability of malignancy {probability[case]:.2f}",
            "address": embedded(
                draw_case(
                    store[samples[case]],
                    places[case][0],
                    places[case][1],
                    store.boxes(samples[case]),
                )
            ),
        }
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
        cut(store[sample], box) for sample, box in zip(evidence.nearest_samples[prototype][:count], boxes, strict=False)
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
