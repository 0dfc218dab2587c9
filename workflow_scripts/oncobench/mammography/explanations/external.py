"""Another tool's patches, scored like a built-in model's."""

from pathlib import Path

import numpy as np
import pandas as pd

from oncobench.mammography.explanations.scores import Explanation, score_images
from oncobench.mammography.jobs import ImportPatches
from oncobench.mammography.store import ImageStore
from oncobench.storage.tables import BOX, read_csv, write_csv, write_model_scores
from oncobench.storage.user_table import read_table


def import_patches(job: ImportPatches) -> None:
    """Patches are scored at the size given."""
    given, run = read_table(Path(job.table.path), ["sample_id", *BOX]), read_csv(job.predictions)
    store = ImageStore(job.store)
    given.refuse(~given.filled("sample_id").isin(run.sample_id), "sample_id", "is not a test sample")
    rows = pd.DataFrame({"sample_id": given.raw("sample_id"), **{name: given.numbers(name) for name in ["rank", *BOX]}})
    for start, end in (("x0", "x1"), ("y0", "y1")):
        given.refuse(~(rows[end] > rows[start]), end, f"must be greater than {start}")
    rows = rows.sort_values(["sample_id", "rank"], kind="stable")
    rows["rank"] = rows.groupby("sample_id").cumcount() + 1
    places, boxes, explanations = rows.groupby("sample_id").indices, rows[BOX].to_numpy(), []
    for sample, probability in zip(run.sample_id, run.probability, strict=True):
        own = np.rint(store.transform(sample).forward(boxes[places.get(sample, [])]))
        own[:, 2:] = np.maximum(own[:, 2:], own[:, :2] + 1)
        explanations.append(Explanation(sample, own, own, probability / np.arange(1, len(own) + 1)))
    per_image, overall = score_images(explanations, store, job.seed)
    write_csv(rows, job.patches)
    write_csv(per_image, job.image_scores)
    write_model_scores(overall, job.model_scores)
