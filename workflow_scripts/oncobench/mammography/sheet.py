"""The contact sheet of a cohort's crops, and its lesions in the original images' pixels."""

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw

from oncobench.cohorts.sheets import sample_numbers, save_sheet
from oncobench.mammography.jobs import DrawContactSheet
from oncobench.mammography.store import ImageStore
from oncobench.storage.tables import BOX, ORIGINAL_BOX, read_csv, write_csv

TILE = 100, 200
MOST_IMAGES = 400
LESION = "#56b4e9"


def draw_contact_sheet(job: DrawContactSheet) -> None:
    """Doubtful crops come first, then those with a lesion."""
    store, numbers = ImageStore(job.store), sample_numbers(read_csv(job.manifest))
    images = store.images[store.images.excluded == ""]
    misplaced = images.index.isin(store.lesions.sample_id[store.lesions.note.str.contains("background")])
    doubts = images.doubt.mask(misplaced, "box on background")
    order = pd.DataFrame(
        {"sure": doubts == "", "plain": ~images.index.isin(store.boxed.sample_id), "number": numbers[images.index]}
    )
    tiles = []
    for sample in order.sort_values(list(order)).index[:MOST_IMAGES]:
        tile = Image.fromarray(store[sample]).resize(TILE, Image.Resampling.BOX).convert("RGB")
        for box in store.boxes(sample):
            ImageDraw.Draw(tile).rectangle(
                (box * np.tile(np.divide(TILE, store.size[::-1]), 2)).tolist(), outline=LESION
            )
        tiles.append((tile, str(numbers[sample]), doubts[sample]))
    save_sheet(tiles, job.sheet)
    lesions = store.lesions.drop(columns=[*BOX, "outline"])
    write_csv(lesions.rename(columns=dict(zip(ORIGINAL_BOX, BOX, strict=True))), job.lesions)
