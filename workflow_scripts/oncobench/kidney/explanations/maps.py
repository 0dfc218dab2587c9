"""A picture of where attention lies: over the slide, or over the grid of tiles if there are only features."""

import math
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd
from PIL import Image, ImageDraw, ImageFont

from oncobench.imaging.slide import Slide
from oncobench.kidney.scans import SLIDE

SIDE, TOP_TILES = 520, 4
TILE = SIDE // TOP_TILES
GLASS, MARK = 245, "#00c8ff"
FONT = ImageFont.load_default(13)


def draw_map(scan: Any, tiles: pd.DataFrame, tile_microns: float) -> Image.Image:
    """`tiles` holds the `x`, `y` and `attention` of one scan's tiles. The top ones are numbered."""
    slide = Slide(Path(scan.path), scan.microns_per_pixel) if scan.kind == SLIDE else None
    corners, span = (tiles[["x", "y"]].to_numpy(), tile_microns / slide.microns) if slide else _grid(tiles)
    extent = np.array(slide.extent) if slide else corners.max(0) + span
    scale = SIDE / extent.max()
    size = np.maximum(1, extent * scale).astype(int).tolist()
    # Only tissue is shown, since what is written on the glass may be a name.
    ground = np.where(slide.tissue[..., None], slide.overview, GLASS) if slide else np.full((1, 1, 3), GLASS)
    plain = cv2.resize(ground.astype(np.uint8), size, interpolation=cv2.INTER_AREA)
    boxes, attention = np.rint(np.c_[corners, corners + span] * scale).astype(int), tiles.attention.to_numpy()
    colours = cv2.applyColorMap(
        np.rint(255 * np.sqrt(attention / attention.max())).astype(np.uint8), cv2.COLORMAP_INFERNO
    )
    heat, rising = plain.copy(), attention.argsort()
    for (left, top, right, bottom), colour in zip(boxes[rising], colours.reshape(-1, 3)[rising, ::-1], strict=True):
        heat[top : max(bottom, top + 1), left : max(right, left + 1)] = colour
    panels = [plain, cv2.addWeighted(heat, 0.7, plain, 0.3, 0)] if slide else [heat]
    picture = Image.new("RGB", (len(panels) * size[0] + TILE * bool(slide), SIDE if slide else size[1]), "white")
    picture.paste(Image.fromarray(np.hstack(panels)))
    pen = ImageDraw.Draw(picture)
    for rank, tile in enumerate(rising[::-1][:TOP_TILES]):
        labels = [boxes[tile, [2, 1]] + [(len(panels) - 1) * size[0] + 2, 0]]
        pen.rectangle((boxes[tile] + [(len(panels) - 1) * size[0], 0] * 2).tolist(), outline=MARK)
        if slide:
            x, y = corners[tile]
            picture.paste(
                Image.fromarray(slide.read(x, y, (span, span), (TILE - 2, TILE - 2))), (2 * size[0], rank * TILE)
            )
            labels.append(np.array([2 * size[0] + 4, rank * TILE + 2]))
        for place in labels:
            pen.text(place.tolist(), str(rank + 1), "white", FONT, stroke_width=2, stroke_fill="black")
    return picture


def _grid(tiles: pd.DataFrame) -> tuple[np.ndarray, float]:
    """The corners and the side of tiles. Without coordinates, they fill a square in the file's order."""
    corners = tiles[["x", "y"]].to_numpy()
    if np.isnan(corners).any():
        corners = np.column_stack(np.divmod(np.arange(len(tiles)), math.ceil(len(tiles) ** 0.5))[::-1])
    steps = np.abs(np.diff(corners[np.lexsort(corners.T)], axis=0)).max(1, initial=0)
    return corners - corners.min(0), float(np.percentile(steps[steps > 0], 25, method="lower")) if steps.any() else 1.0
