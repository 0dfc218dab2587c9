"""Small films for the tests of the mammogram reader."""

import cv2
import numpy as np

from oncobench.imaging.breast import crop_breast
from oncobench.imaging.mammogram import open_mammogram


def draw_film(seed=0):
    """A textured half ellipse that fades to the skin, on black, spanning [0, 1]."""
    y, x = np.ogrid[:480, :360]
    depth = (1 - ((y - 240) / 220) ** 2 - (x / 270) ** 2).clip(0)
    texture = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=depth.shape), (0, 0), 5)
    film = depth**0.6 * (1 + 0.1 * texture / texture.std())
    return film / film.max()


def in_bits(film, bits):
    return np.rint(film * (2**bits - 1)).astype(np.uint8 if bits == 8 else np.uint16)


def saved(path, pixels):
    assert cv2.imwrite(str(path), pixels)
    return path


def breast_of(path, size=(96, 48)):
    return crop_breast(open_mammogram(path), size)
