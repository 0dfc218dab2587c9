"""Contact sheets, for checking by eye what the models will be given."""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw

from oncobench.storage.files import atomic

SHEET_WIDTH = 2000
CAPTION = 26
DOUBTFUL = "#e69f00"


def sample_numbers(manifest: pd.DataFrame) -> pd.Series:
    """Pictures and the report name a sample by its row in the manifest."""
    return pd.Series(range(1, len(manifest) + 1), manifest.sample_id)


def save_sheet(tiles: list[tuple[Image.Image, str, str]], path: Path) -> None:
    """Each tile is a picture, its name, and a doubt about it."""
    width, height = np.add(tiles[0][0].size if tiles else (0, 0), (2, CAPTION)).tolist()
    columns = max(1, min(len(tiles), SHEET_WIDTH // width))
    sheet = Image.new("RGB", (columns * width, max(1, -(-len(tiles) // columns)) * height), "#303030")
    pen = ImageDraw.Draw(sheet)
    for position, (tile, name, doubt) in enumerate(tiles):
        left, top = position % columns * width, position // columns * height
        sheet.paste(tile, (left, top + CAPTION))
        pen.text((left + 2, top), f"{doubt[: width // 5]}\n{name}", fill=DOUBTFUL if doubt else "white", spacing=1)
    with atomic(path) as scratch:
        sheet.save(scratch, compress_level=1)
