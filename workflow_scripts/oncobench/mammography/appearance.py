"""Whether a crop looks like a model's training films, by a few plain measures that no network has to learn."""

from collections.abc import Iterable

import cv2
import numpy as np

from oncobench.storage.files import Json

SIZE = 48, 96  # width, height
MOST_FILMS = 2000
FLOOR = 0.02  # of each measure's spread, so that a few uniform films do not make every other one look strange
MARGIN = 2  # just past the strangest of 1,277 real training films, each judged by the others
UNLIKE = "unlike the training images"


def measures(image: np.ndarray) -> list[float]:
    """Outline, grey levels and texture. They are the same for a mirror image, and all lie between 0 and about 1."""
    x, y, width, height = cv2.boundingRect(np.asarray(image))
    image = image[y : y + height, x : x + width]
    small = cv2.resize(np.asarray(image), SIZE, interpolation=cv2.INTER_AREA).astype(np.float32) / 255
    tissue = cv2.resize((image > 0).astype(np.float32), SIZE, interpolation=cv2.INTER_AREA) > 0.99
    inner = cv2.erode(tissue.view(np.uint8), np.ones((5, 5), np.uint8)).view(bool) | ~tissue.any()
    inner |= tissue & ~inner.any()
    small /= max(float(np.percentile(small[inner], 99)), 1 / 255)
    far, wall = sorted([tissue[:, 2:6].mean(), tissue[:, -6:-2].mean()])
    detail = [
        np.abs(cv2.GaussianBlur(small, (0, 0), scale / 2) - cv2.GaussianBlur(small, (0, 0), scale)) for scale in (1, 4)
    ]
    texture = [np.sqrt(np.percentile(level[inner], share)) for level in detail for share in (50, 95)]
    return [float(value) for value in (tissue.mean(), far, wall, *np.percentile(small[inner], [10, 50]), *texture)]


def describe_films(images: Iterable[np.ndarray]) -> Json:
    """The middle and spread of the films' measures, and how far from it a usual film can lie."""
    found = np.array([measures(image) for image in images])
    spread = np.atleast_2d(np.cov(found.T, bias=True)) + FLOOR**2 * np.eye(found.shape[1])
    usual: Json = {"centre": found.mean(0).round(4).tolist(), "precision": np.linalg.inv(spread).round(2).tolist()}
    # The training films made the measure, so they seem nearer than new ones will, the more so the fewer they are.
    margin = MARGIN * (1 + found.shape[1] / len(found))
    return usual | {"limit": round(margin * float(np.percentile(_distances(found, usual), 95)), 2)}


def is_unlike(image: np.ndarray, usual: Json) -> bool:
    """`usual` is what `describe_films` gave."""
    return bool(_distances(np.array([measures(image)]), usual)[0] > usual["limit"])


def _distances(found: np.ndarray, usual: Json) -> np.ndarray:
    offsets = found - usual["centre"]
    return np.sqrt(((offsets @ np.array(usual["precision"])) * offsets).sum(1).clip(0))
