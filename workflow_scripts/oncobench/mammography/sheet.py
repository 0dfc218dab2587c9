"""The contact sheet of a cohort's crops, and its lesions in the original images' pixels."""

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw

from oncobench.cohorts.sheets import sample_numbers, save_sheet
from oncobench.mammography.jobs import DrawContactSheet
from oncobench.mammography.store import ImageStore
from oncobench.storage.tables import BOX, read_csv, write_csv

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
    write_csv(_in_original_coordinates(store), job.lesions)


def _in_original_coordinates(store: ImageStore) -> pd.DataFrame:
    table = store.lesions.drop(columns="outline").astype(dict.fromkeys(BOX, float))
    for sample, rows in store.boxed.groupby("sample_id").groups.items():
        table.loc[rows, BOX] = store.transform(sample).inverse(store.boxed.loc[rows, BOX].to_numpy(float)).round()
    return table
