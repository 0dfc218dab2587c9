"""From 400 similarity maps to 400 patches, on one core."""

import cv2
import numpy as np
import torch

from benchmarks.common import timed
from oncobench.imaging.geometry import patch_boxes
from oncobench.mammography.cells import Cells

SIZE, GRID = (1536, 768), (95, 47)


def prepare(folder):
    rows, columns = np.random.default_rng(0).integers(5, np.subtract(GRID, 5), (400, 2)).T[:, :, None, None]
    y, x = np.ogrid[: GRID[0], : GRID[1]]
    np.save(folder / "maps.npy", np.exp(-((y - rows) ** 2 + (x - columns) ** 2) / 4).astype("f4"))
    return "Placing 400 prototypes' patches, one core"


def baseline(folder):
    def centre(similarity):
        large = cv2.resize(similarity, SIZE[::-1], interpolation=cv2.INTER_CUBIC)
        left, top, width, height = cv2.boundingRect((large >= np.percentile(large, 99.9)).view(np.uint8))
        return left + width / 2, top + height / 2

    cv2.setNumThreads(1)
    maps = np.load(folder / "maps.npy")
    return timed(lambda: [centre(similarity) for similarity in maps])


def product(folder):
    def place():
        boxes = patch_boxes(cells.centres(maps.flatten(2).max(2).indices)[0].numpy(), SIZE)
        return (boxes[:, :2] + boxes[:, 2:]) / 2

    torch.set_num_threads(1)
    maps = torch.from_numpy(np.load(folder / "maps.npy"))[None]
    cells = Cells(maps, torch.arange(GRID[0] * GRID[1])[None], GRID, SIZE)
    return timed(place, 20)
