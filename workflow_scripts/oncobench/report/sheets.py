"""Contact sheets, for checking by eye what the models will be given."""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw

from oncobench.mammography.store import ImageStore
from oncobench.storage.files import atomic
from oncobench.storage.tables import BOX, read_csv, write_csv

SHEET_WIDTH = 2000
TILE = 100, 200
CAPTION = 26
MOST_IMAGES, MOST_SCANS = 400, 180
DOUBTFUL, LESION = "#e69f00", "#56b4e9"


def sample_numbers(manifest: pd.DataFrame) -> pd.Series:
    """Pictures and the report name a sample by its row in the manifest."""
    return pd.Series(range(1, len(manifest) + 1), manifest.sample_id)


def draw_contact_sheet(manifest: Path, inspected: Path, sheet: Path, lesions: Path) -> None:
    store, numbers = ImageStore(inspected), sample_numbers(read_csv(manifest))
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
    _save_sheet(tiles, sheet)
    write_csv(_in_original_coordinates(store), lesions)


def _in_original_coordinates(store: ImageStore) -> pd.DataFrame:
    table = store.lesions.drop(columns="outline").astype(dict.fromkeys(BOX, float))
    for sample, rows in store.boxed.groupby("sample_id").groups.items():
        table.loc[rows, BOX] = store.transform(sample).inverse(store.boxed.loc[rows, BOX].to_numpy(float)).round()
    return table


def draw_scan_sheet(manifest: Path, inspected: Path, sheet: Path) -> None:
    """A volume's three middle slices; a slide, its tissue mask and the tissue kept."""
    scans, numbers = read_csv(inspected).query("preview != ''"), sample_numbers(read_csv(manifest))
    scans = scans.assign(sure=scans.note == "", turn=scans.groupby("modality").cumcount()).sort_values(
        ["sure", "turn"], kind="stable"
    )
    tiles = [
        (
            Image.fromarray(np.load(inspected.parent / f"shard{scan.shard}" / "previews" / scan.preview)),
            f"{numbers[scan.sample_id]} {scan.modality}",
            scan.note,
        )
        for scan in scans[:MOST_SCANS].itertuples()
    ]
    _save_sheet(
        tiles or [(Image.new("RGB", (SHEET_WIDTH // 4, 1)), "This cohort has no raw scans to show.", "")], sheet
    )


def _save_sheet(tiles: list[tuple[Image.Image, str, str]], path: Path) -> None:
    width, height = np.add(tiles[0][0].size if tiles else TILE, (2, CAPTION)).tolist()
    columns = max(1, min(len(tiles), SHEET_WIDTH // width))
    sheet = Image.new("RGB", (columns * width, max(1, -(-len(tiles) // columns)) * height), "#303030")
    pen = ImageDraw.Draw(sheet)
    for position, (tile, name, doubt) in enumerate(tiles):
        left, top = position % columns * width, position // columns * height
        sheet.paste(tile, (left, top + CAPTION))
        pen.text((left + 2, top), f"{doubt[: width // 5]}\n{name}", fill=DOUBTFUL if doubt else "white", spacing=1)
    with atomic(path) as scratch:
        sheet.save(scratch, compress_level=1)
