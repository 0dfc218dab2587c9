import shutil
import subprocess
import sys
import zlib

import cv2
import numpy as np
import pytest
import tifffile

from oncobench.errors import InputError
from oncobench.imaging.slide import Slide
from oncobench.imaging.tissue import tissue_mask

PINK = (235, 190, 215)


def resolution(microns):
    return {"resolution": (10_000 / microns,) * 2, "resolutionunit": "CENTIMETER"}


def test_pen_marks_are_not_tissue():
    picture = np.full((300, 300, 3), 245, np.uint8)
    cv2.circle(picture, (100, 150), 80, PINK, -1)
    blob = picture[..., 1] == PINK[1]
    for position, ink in enumerate([(30, 60, 180), (40, 150, 90), (25, 25, 30), (220, 40, 50)]):
        cv2.line(picture, (210 + 22 * position, 0), (210 + 22 * position, 299), ink, 9)
    mask = tissue_mask(picture)
    assert mask[blob].mean() > 0.98
    assert not mask[:, 195:].any()


def section(stain, glass):
    """Mottled tissue on the left and a blue pen stroke on the right, seen through tinted glass."""
    rng = np.random.default_rng(0)
    mottle = cv2.GaussianBlur(rng.normal(size=(300, 300)), (0, 0), 1.5)
    density = cv2.circle(np.zeros((300, 300)), (100, 150), 80, 1, -1) * np.exp(0.4 * mottle / mottle.std())
    picture = 245 * (np.array(stain) / 245) ** density[..., None]
    picture[:, 220:270] = (40, 80, 190)
    return rng.normal(picture * glass / 245, 1.5).clip(0, 255).astype(np.uint8), density > 0


@pytest.mark.parametrize("glass", [(245, 245, 245), (240, 232, 205), (222, 232, 245)], ids=["clear", "yellow", "blue"])
@pytest.mark.parametrize(
    "stain",
    [PINK, (150, 172, 212), (70, 130, 195), (90, 170, 150), (228, 219, 226)],
    ids=["eosin", "haematoxylin", "aniline blue", "light green", "faded"],
)
def test_any_stain_is_tissue_and_neither_glass_nor_pen_is(stain, glass):
    picture, tissue = section(stain, glass)
    mask = tissue_mask(picture)
    assert mask[tissue].mean() > 0.9
    assert mask[~tissue].mean() < 0.005
    assert not tissue_mask(picture[:, 190:].copy()).any()


def test_glass_that_has_yellowed_towards_one_end_is_not_tissue():
    picture = np.broadcast_to(np.linspace((245, 245, 245), (235, 220, 170), 300), (300, 300, 3))
    assert not tissue_mask(picture.astype(np.uint8)).any()


def test_an_archives_files_do_not_hide_a_dicom_slide(real_data, tmp_path):
    (tmp_path / "series").mkdir()
    shutil.copyfile(real_data / "slides/sm_image.dcm", tmp_path / "series/z.dcm")
    for name in ("LICENSE", "metadata.csv", "series/LICENSE", "series/md5hashes.csv"):
        (tmp_path / name).write_text("Attribution 3.0 Unported")
    assert Slide(tmp_path).overview.shape == (50, 50, 3)


@pytest.mark.parametrize("microns", [0.25, 0.5, 1])
def test_tiles_cover_the_same_microns_at_any_resolution(tmp_path, microns):
    side = round(512 / microns)
    picture = np.full((side, side, 3), 245, np.uint8)
    picture[: side // 2] = PINK
    tifffile.imwrite(tmp_path / "slide.tiff", picture, tile=(128, 128), **resolution(microns))
    slide = Slide(tmp_path / "slide.tiff")
    tiles = np.concatenate(list(slide.tiles(slide.tile_corners(128), 128, 64, batch=3, threads=2)))
    assert tiles.shape == (8, 64, 64, 3)
    assert (tiles == PINK).all()
    assert (slide.read(-50, -50, (40, 40), (4, 4)) == 255).all()  # transparent, so not black


def test_a_slide_without_a_resolution_asks_for_one(real_data):
    path = real_data / "slides/tcga-cr-7395-01a-01-ts1.svs"
    with pytest.raises(InputError, match="ts1.svs: .*microns_per_pixel"):
        Slide(path)
    assert len(Slide(path, 0.5).tile_corners(128))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_huge_slide_is_tiled_in_little_memory(tmp_path):
    """50,000 pixels square, without a pyramid. A band of it is tissue; the rest was not scanned."""
    tissue, count = zlib.compress(np.full((512, 512, 3), PINK, np.uint8).tobytes()), 98
    tiles = (tissue if 40 <= row < 46 else b"" for row in range(count) for _ in range(count))
    tifffile.imwrite(
        tmp_path / "huge.tiff",
        tiles,
        shape=(50_000, 50_000, 3),
        dtype="u1",
        tile=(512, 512),
        compression="zlib",
        **resolution(0.5),
    )
    script = """
from pathlib import Path
from oncobench.imaging.slide import Slide
slide = Slide(Path("huge.tiff"))
print(sum(len(batch) for batch in slide.tiles(slide.tile_corners(128), 128, 256, 32, 1)))
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""
    tiled, kilobytes = map(int, subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path).split())
    assert tiled == 12 * 195
    assert kilobytes < 2e6
