"""Noticing text on a film: sharp-edged marks of one height, side by side in a row or a column."""

from collections.abc import Iterator

import cv2
import numpy as np

# In pixels of a picture 768 long.
WIDEST_STROKE = np.ones((21, 21), np.uint8)
LETTER_HEIGHTS = 5, 130
EDGE, SERRATION = 4, 18
MARGIN = 60  # a word that ends on the breast may start this far outside
# In grey levels.
CONTRAST = 35
WHITE_CONTRAST = 12  # pure white is legible even on a dense gland
FEWEST_STROKES = 4
MOST_MARKS = 400


def has_text_over(picture: np.ndarray, mask: np.ndarray) -> bool:
    """Whether a light or dark line of text reaches into the mask, which may be coarser than the picture."""
    scale = len(picture) // len(mask)
    x, y, width, height = (scale * side for side in cv2.boundingRect(mask))
    left, top = max(0, x - MARGIN), max(0, y - MARGIN)
    region = picture[top : y + height + MARGIN, left : x + width + MARGIN]
    for ink, shade, contrast in _inks(region):
        boxes = _sharp_marks(ink, shade, contrast)
        boxes = boxes[_clear_of_the_edge(boxes + (left, top, 0, 0), picture.shape)]
        centres = (boxes[:, :2] + boxes[:, 2:] // 2 + (left, top)) // scale
        on_breast = mask[centres[:, 1], centres[:, 0]] > 0
        if on_breast.any() and (
            _in_a_line(ink, boxes, on_breast) or _in_a_line(ink.T, boxes[:, [1, 0, 3, 2]], on_breast)
        ):
            return True
    return False


def _inks(picture: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, int]]:
    """For each way of writing: where ink may be, the picture with that ink bright, and the contrast asked of it."""
    raised, sunk = (cv2.morphologyEx(picture, kind, WIDEST_STROKE) for kind in (cv2.MORPH_TOPHAT, cv2.MORPH_BLACKHAT))
    # A sharpened or noisy image has marks everywhere, which ink has to stand out from.
    sample = np.s_[::6, ::6]
    tissue = picture[sample] > picture[sample].mean()
    relief = np.sort(np.minimum(raised[sample], sunk[sample])[tissue])
    grain = int(relief[int(0.9 * len(relief))]) if len(relief) else 0
    contrast, white_contrast = min(254, max(CONTRAST, 6 * grain)), min(254, max(WHITE_CONTRAST, 3 * grain))
    yield raised > contrast, picture, contrast
    yield (picture >= int(picture.max()) - 3) & (raised > white_contrast), picture, white_contrast
    yield sunk > contrast, ~picture, contrast


def _sharp_marks(ink: np.ndarray, shade: np.ndarray, contrast: int) -> np.ndarray:
    """The (x, y, width, height) of each piece of ink that is of a letter's size, and sharper than tissue is."""
    outlines = cv2.findContours(ink.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
    boxes = []
    for outline in sorted((outline for outline in outlines if len(outline) >= 8), key=len)[-MOST_MARKS:]:
        box = cv2.boundingRect(outline)
        is_hole = cv2.contourArea(outline, oriented=True) > 0
        if is_hole or max(box[2:]) < LETTER_HEIGHTS[0] or min(box[2:]) > LETTER_HEIGHTS[1]:
            continue
        x, y = outline[:, 0].T
        around = shade.take((y + [[-1], [1], [0], [0]]) * shade.shape[1] + x + [[0], [0], [-1], [1]], mode="clip")
        if (shade[y, x].astype(int) - around.min(0) > 0.6 * contrast).mean() > 0.7:
            boxes.append(box)
    return np.array(boxes, int).reshape(-1, 4)


def _clear_of_the_edge(boxes: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A scanned film's edge is serrated like a row of small letters."""
    sides = boxes[:, 2:]
    room = np.minimum(boxes[:, :2], shape[::-1] - boxes[:, :2] - sides)
    return ((room >= EDGE) & (room + sides > SERRATION)).all(1)


def _in_a_line(ink: np.ndarray, boxes: np.ndarray, on_breast: np.ndarray) -> bool:
    """Strokes are counted, not marks, since the letters of small or bold print run together."""
    x, y, width, height = boxes.T
    strokes = np.array([_strokes(ink[b : b + d, a : a + c]) for a, b, c, d in boxes])
    letter = (height >= LETTER_HEIGHTS[0]) & (height <= LETTER_HEIGHTS[1]) & (width <= 1.5 * strokes * height)
    taller, middle = np.maximum.outer(height, height), y + height / 2
    gaps = np.maximum.outer(x, x) - np.minimum.outer(x + width, x + width)
    beside = (
        np.outer(letter, letter)
        & (np.minimum.outer(height, height) > 0.6 * taller)
        & (np.abs(np.subtract.outer(middle, middle)) < 0.25 * taller)
        & (gaps < 2 * taller)
    )
    is_row = (beside.sum(1) > 1) | (width > 1.5 * height)  # a lone star of strokes is a spiculated mass
    return bool(((beside @ strokes >= FEWEST_STROKES) & is_row)[on_breast].any())


def _strokes(mark: np.ndarray) -> int:
    """How many times a line through the middle enters the mark."""
    middle = mark[len(mark) // 2]
    return int(middle[0] + np.count_nonzero(middle[1:] > middle[:-1]))
