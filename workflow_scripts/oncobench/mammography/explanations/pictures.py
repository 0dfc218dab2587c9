"""Explanation pictures: "this looks like that", and galleries of prototypes."""

import io
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from oncobench.imaging.geometry import cut, patch_boxes
from oncobench.mammography.explanations.evidence import Evidence, rank_patches
from oncobench.storage.files import data_address

PATCH_COLOURS = ["#e69f00", "#cc79a7", "#f0e442"]
LESION_COLOUR = "#56b4e9"
HEIGHT, THUMBNAIL, CASE_PATCH, GAP = 720, 96, 160, 10
FONT = ImageFont.load_default(15)


@dataclass
class Film:
    """A stored image, with the outline of each lesion as (x, y) points."""

    image: np.ndarray
    lesions: Sequence[np.ndarray] = ()


def embedded(picture: Image.Image) -> str:
    """The picture as a JPEG that a page can embed."""
    picture.save(stream := io.BytesIO(), "JPEG", quality=76, optimize=True)
    return data_address(stream.getvalue(), "image/jpeg")


def _square(patch: np.ndarray, side: int) -> Image.Image:
    return Image.fromarray(np.ascontiguousarray(patch)).resize((side, side), Image.Resampling.BICUBIC)


def strip(patches: Iterable[np.ndarray]) -> Image.Image:
    """The patches in a row."""
    squares = [np.pad(np.array(_square(patch, THUMBNAIL)), ((0, 0), (0, 2)), constant_values=255) for patch in patches]
    return Image.fromarray(np.hstack(squares))


def _marked(film: Film, boxes: np.ndarray) -> Image.Image:
    """The breast at reading size, with its lesions and the patches, best on top."""
    x, y, width, height = cv2.boundingRect(np.ascontiguousarray(film.image))
    right, bottom = np.max([[x + width, y + height], *boxes[:, 2:]], 0).tolist()
    scale = min(HEIGHT / bottom, HEIGHT / 1.6 / right)
    picture = Image.fromarray(np.ascontiguousarray(film.image[:bottom, :right]))
    picture = picture.resize((round(scale * right), round(scale * bottom)), Image.Resampling.BICUBIC).convert("RGB")
    pen = ImageDraw.Draw(picture)
    for outline in film.lesions:
        pen.line((scale * np.vstack([outline, outline[:1]])).ravel().tolist(), LESION_COLOUR, 2)
    for rank in reversed(range(len(boxes))):
        corners = boxes[rank] * scale + 3 * np.array([-rank, -rank, rank, rank])
        pen.rectangle(corners.tolist(), outline=PATCH_COLOURS[rank], width=2)
    return picture


def top_patches(evidence: Evidence, row: int) -> np.ndarray:
    """Those that a picture shows."""
    return rank_patches(evidence.scores[row], evidence.weights[evidence.prediction[row]])[: len(PATCH_COLOURS)]


def draw_case(film: Film, evidence: Evidence, row: int, source: Film | None = None) -> Image.Image:
    """The film with its top patches, each beside its prototype, and the first prototype's `source` film."""
    top = top_patches(evidence, row)
    boxes = patch_boxes(evidence.centres[row, top], film.image.shape)
    panels = [_marked(film, boxes), _comparisons(film.image, boxes, evidence, row)]
    if source:
        panels.append(_marked(source, patch_boxes(evidence.source_centres[top[:1]], source.image.shape)))
    lefts = np.cumsum([0, *(panel.width + GAP for panel in panels)]).tolist()
    picture = Image.new("RGB", (lefts[-1] - GAP, HEIGHT), "white")
    for panel, left in zip(panels, lefts, strict=False):
        picture.paste(panel, (left, 0))
    return picture


def _comparisons(image: np.ndarray, boxes: np.ndarray, evidence: Evidence, row: int) -> Image.Image:
    scores, weights = evidence.scores[row], evidence.weights[evidence.prediction[row]]
    panel = Image.new("RGB", (CASE_PATCH + (CASE_PATCH + 46) * evidence.has_prototypes, HEIGHT), "white")
    pen = ImageDraw.Draw(panel)
    for rank, patch in enumerate(top_patches(evidence, row)):
        upper = rank * HEIGHT // len(PATCH_COLOURS)
        panel.paste(_square(cut(image, boxes[rank]), CASE_PATCH), (0, upper))
        pen.rectangle([0, upper, CASE_PATCH - 1, upper + CASE_PATCH - 1], outline=PATCH_COLOURS[rank], width=3)
        if evidence.has_prototypes:
            panel.paste(_square(evidence.pictures[patch], CASE_PATCH), (CASE_PATCH + 46, upper))
            pen.text((CASE_PATCH + 5, upper + CASE_PATCH // 2 - 18), "looks\nlike", "black", FONT)
            name = textwrap.fill(evidence.names[patch].replace("_", " ") or f"prototype {patch}", 48, max_lines=2)
            sums = f"match {scores[patch]:.2f} x weight {weights[patch]:.2f} = {scores[patch] * weights[patch]:+.2f}"
            pen.text((0, upper + CASE_PATCH + 4), f"{name}\n{sums}", "black", FONT, spacing=3)
    return panel
