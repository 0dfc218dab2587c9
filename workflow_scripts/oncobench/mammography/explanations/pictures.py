"""Explanation pictures: "this looks like that", and galleries of prototypes."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from oncobench.imaging.geometry import cut, patch_boxes
from oncobench.mammography.explanations.evidence import Evidence, rank_patches
from oncobench.storage.files import data_address

PATCH_COLOURS = ["#e69f00", "#cc79a7", "#f0e442"]
LESION_COLOUR = "#56b4e9"
HEIGHT, THUMBNAIL = 360, 64
CASE_PATCH = HEIGHT // len(PATCH_COLOURS) - 38
FONT = ImageFont.load_default(12)


def embedded(picture: Image.Image) -> str:
    """The picture as a JPEG that a page can embed."""
    return data_address(lambda stream: picture.save(stream, "JPEG", quality=82), "jpeg")


def _square(patch: np.ndarray, side: int) -> Image.Image:
    return Image.fromarray(np.ascontiguousarray(patch)).resize((side, side), Image.Resampling.BICUBIC)


def strip(patches: Iterable[np.ndarray]) -> Image.Image:
    """The patches in a row."""
    return Image.fromarray(
        np.hstack(
            [np.pad(np.array(_square(patch, THUMBNAIL)), ((0, 0), (0, 2)), constant_values=255) for patch in patches]
        )
    )


def draw_case(image: np.ndarray, evidence: Evidence, row: int, lesions: Any = ()) -> Image.Image:
    """The image with its top patches for the predicted class, each beside the prototype that it resembles."""
    scores, weights = evidence.scores[row], evidence.weights[evidence.prediction[row]]
    top = rank_patches(scores, weights)[: len(PATCH_COLOURS)]
    boxes, scale = patch_boxes(evidence.centres[row, top], image.shape), HEIGHT / len(image)
    width = round(scale * image.shape[1])
    picture = Image.new("RGB", (width + (300 if evidence.has_prototypes else 0), HEIGHT), "white")
    picture.paste(Image.fromarray(np.ascontiguousarray(image)).resize((width, HEIGHT), Image.Resampling.BICUBIC))
    pen = ImageDraw.Draw(picture)
    for box in lesions:
        pen.rectangle((box * scale).tolist(), outline=LESION_COLOUR, width=2)
    for rank in reversed(range(len(top))):
        patch, colour = top[rank], PATCH_COLOURS[rank]
        pen.rectangle((boxes[rank] * scale + [-rank, -rank, rank, rank]).tolist(), outline=colour, width=2)
        if evidence.has_prototypes:
            left, upper = width + 8, rank * HEIGHT // len(PATCH_COLOURS)
            picture.paste(_square(cut(image, boxes[rank]), CASE_PATCH), (left, upper))
            picture.paste(_square(evidence.pictures[patch], CASE_PATCH), (left + CASE_PATCH + 66, upper))
            pen.rectangle([left, upper, left + CASE_PATCH, upper + CASE_PATCH], outline=colour, width=3)
            sums = f"{scores[patch]:.2f} x weight {weights[patch]:.2f} = {scores[patch] * weights[patch]:+.2f}"
            pen.text((left + CASE_PATCH + 8, upper + CASE_PATCH // 2 - 6), "looks like", "black", FONT)
            pen.text(
                (left, upper + CASE_PATCH + 2),
                f"{evidence.names[patch] or f'prototype {patch}'}\nscore {sums}",
                "black",
                FONT,
                spacing=2,
            )
    return picture
