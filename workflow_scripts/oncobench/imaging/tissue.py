"""Telling tissue from glass and pen on a slide's overview: by colour for fresh H&E, and by texture for the rest."""

import cv2
import numpy as np

SATURATION = 15
NEIGHBOURS = np.ones((3, 3), np.uint8)
PATCH = np.ones((9, 9), np.uint8)
# In grey levels.
DARKEST_GLASS = 170
FAINTEST_STAIN = 6
GLASS_TEXTURE = 0.8
# Tissue's texture as a share of its darkness. Ink lies more evenly.
STAIN_TEXTURE = 0.045
# Less textured matter than this beside H&E is taken for dust, or for pen drawn over the tissue.
OTHER_STAIN_SHARE = 0.2


def tissue_mask(picture: np.ndarray) -> np.ndarray:
    """Which pixels of an RGB picture are tissue, whatever the stain and the tint of the glass."""
    smooth = cv2.medianBlur(picture, 3)
    texture = _texture(smooth)
    glass = _even_and_pale(smooth, texture)
    smooth = _on_neutral_glass(smooth, glass)
    _, saturation, brightness = cv2.split(cv2.cvtColor(smooth, cv2.COLOR_RGB2HSV))
    black = (brightness < 60) | ((brightness < 120) & (saturation < 60))
    coloured = _closed(saturation > SATURATION)
    if (coloured & glass).mean() > 0.001:  # mounting medium can yellow in patches
        coloured &= ~glass
    fresh = coloured & ~_grown(_has_the_colour_of_ink(smooth) | black)
    other = _textured(smooth, texture, glass) & ~_grown(black)
    missed = _opened(other & ~fresh, NEIGHBOURS)
    return fresh | other if np.count_nonzero(missed) > OTHER_STAIN_SHARE * np.count_nonzero(fresh) else fresh


def _texture(smooth: np.ndarray) -> np.ndarray:
    """Local variation in grey levels. A median follows a clean edge, so the rim of a pen stroke has none."""
    grey = cv2.cvtColor(smooth, cv2.COLOR_RGB2GRAY)
    return cv2.blur(cv2.absdiff(grey, cv2.medianBlur(grey, 9)).astype(np.float32), (11, 11))


def _even_and_pale(smooth: np.ndarray, texture: np.ndarray) -> np.ndarray:
    """Bare glass, be it clear or tinted. Pink is eosin, however even."""
    red, green, blue = cv2.split(smooth.astype(np.int16))
    pale = cv2.cvtColor(smooth, cv2.COLOR_RGB2GRAY) > DARKEST_GLASS
    return _opened(pale & (texture < GLASS_TEXTURE) & (green > np.minimum(red, blue) - 12), PATCH)


def _on_neutral_glass(smooth: np.ndarray, glass: np.ndarray) -> np.ndarray:
    """The picture without the tint of its glass, where that is strong enough to pass for a stain."""
    scanned = smooth[glass & (smooth.min(-1) < 255)]
    if len(scanned) < 0.01 * glass.size:
        return smooth
    colour = np.median(scanned, axis=0)
    if 255 * np.ptp(colour) / colour.max() < 0.6 * SATURATION:
        return smooth
    return cv2.transform(smooth, np.diag(colour.max() / colour.clip(1)))


def _has_the_colour_of_ink(smooth: np.ndarray) -> np.ndarray:
    """Green, blue or pure red. In H&E, red is at least as strong as green."""
    red, green, blue = cv2.split(smooth.astype(np.int16))
    return (green > red + 10) | (blue > red + 100) | ((red > green + 120) & (blue < green + 25))


def _textured(smooth: np.ndarray, texture: np.ndarray, glass: np.ndarray) -> np.ndarray:
    """Patches of any colour that are darker than the glass and uneven."""
    grey = cv2.cvtColor(smooth, cv2.COLOR_RGB2GRAY)
    scanned = grey[glass & (grey < 255)]
    white = np.median(scanned) if len(scanned) > 0.01 * grey.size else np.percentile(grey, 99)
    darkness = (white - grey).astype(np.float32)
    uneven = texture > np.maximum(GLASS_TEXTURE, STAIN_TEXTURE * cv2.dilate(darkness, NEIGHBOURS))
    return _opened(_closed(uneven), np.ones((15, 15), np.uint8)) & _closed(darkness > FAINTEST_STAIN)


def _closed(mask: np.ndarray) -> np.ndarray:
    return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_CLOSE, NEIGHBOURS) > 0


def _opened(mask: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, kernel) > 0


def _grown(mask: np.ndarray) -> np.ndarray:
    return cv2.dilate(mask.view(np.uint8), NEIGHBOURS) > 0
