"""One DICOM to the stored image, on one core."""

import hashlib

import cv2
import dicomsdl
import numpy as np

from benchmarks.common import timed, write_films

COUNT = 8


def prepare(folder):
    write_films(folder, COUNT, COUNT)
    return "One 3518×2800 DICOM to the stored image, one core"


def recipe(path):
    """The usual fast recipe: dicomsdl, the largest full-size component, OpenCV, PNG."""
    cv2.setNumThreads(1)
    dataset = dicomsdl.open(str(path))
    stored = dataset.pixelData(storedvalue=True)
    hashlib.md5(stored).hexdigest()
    low, width = dataset.WindowCenter - dataset.WindowWidth / 2, dataset.WindowWidth
    image = (((stored.astype(np.float32) - low) / width).clip(0, 1) * 255).astype(np.uint8)
    _, labels, boxes, _ = cv2.connectedComponentsWithStats((image > 10).astype(np.uint8))
    largest = 1 + boxes[1:, cv2.CC_STAT_AREA].argmax()
    x, y, w, h = boxes[largest, :4]
    crop = image[y : y + h, x : x + w] * (labels[y : y + h, x : x + w] == largest)
    resized = cv2.resize(crop, (768, 1536), interpolation=cv2.INTER_AREA)
    cv2.imwrite(str(path.with_suffix(".png")), resized)
    return coarse(resized)


def coarse(image):
    """The two crops differ by the margin of skin that oncobench keeps."""
    return cv2.resize(image, (12, 24), interpolation=cv2.INTER_AREA)


def per_image(convert, folder):
    seconds, images = timed(lambda: [convert(folder / f"{number}.dcm") for number in range(COUNT)], 5, warm_up=True)
    return seconds / COUNT, images


def baseline(folder):
    return per_image(recipe, folder)


def product(folder):
    from oncobench.mammography.preprocess import prepare_image

    def convert(path):
        image = prepare_image(path, (1536, 768))[0]
        path.with_suffix(".bytes").write_bytes(image.data)
        return coarse(image)

    cv2.setNumThreads(1)
    return per_image(convert, folder)
