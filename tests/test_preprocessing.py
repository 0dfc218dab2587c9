import subprocess
import sys

import cv2
import numpy as np
import pandas as pd
import pytest

from oncobench.imaging.geometry import Transform, box_iou, patch_boxes, unpack_outline
from oncobench.mammography.preprocess import prepare_image
from oncobench.storage.tables import BOX, read_csv
from tests.stages import MammographyCohort


def film(scale, seed=0):
    """A dim rim round a bright core, on a noisy film with a label and a white edge."""
    image = np.full((800, 600), 12, np.uint8)
    cv2.ellipse(image, (0, 400), (380, 330), 0, 0, 360, 40, -1)
    cv2.ellipse(image, (0, 400), (200, 180), 0, 0, 360, 210, -1)
    image[30:110, 450:570] = image[:12] = 255
    image = cv2.resize(image, None, fx=scale, fy=scale)
    return (image + np.random.default_rng(seed).normal(0, 2, image.shape)).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize("scale", [0.4, 1, 4])
@pytest.mark.parametrize("mirrored", [False, True])
def test_the_crop_keeps_fat_and_drops_label_and_edge_at_any_resolution(tmp_path, scale, mirrored):
    cv2.imwrite(str(tmp_path / "film.pgm"), film(scale)[:, :: -1 if mirrored else 1])
    image, record = prepare_image(tmp_path / "film.pgm", (192, 96))
    crop = np.array([record[f"crop_{edge}"] for edge in BOX]) / scale
    assert crop == pytest.approx([214, 64, 600, 736] if mirrored else [0, 64, 386, 736], abs=10)
    assert image.max() < 240
    assert (image > 0).mean() > 0.75


def test_transforms_invert_and_patches_stay_centred_inside():
    rng = np.random.default_rng(0)
    for _ in range(200):
        corner, size = rng.integers(0, 500, 2), rng.integers(32, 2000, 2)
        crop = np.concatenate([corner, corner + rng.integers(1, 3000, 2)])
        transform, boxes = Transform(crop, size), rng.uniform(-50, 4000, (3, 4))
        assert transform.inverse(transform.forward(boxes)) == pytest.approx(boxes)
        assert transform.forward(crop) == pytest.approx([0, 0, size[1], size[0]])
        patches = patch_boxes(rng.uniform(0, size[::-1], (9, 2)), tuple(size))
        assert (patches >= 0).all() and (patches[:, 2:] <= size[::-1]).all()
        assert len(np.unique(patches[:, 2:] - patches[:, :2], axis=0)) == 1
    assert patch_boxes(np.array([[16, 16], [400, 800], [752, 1520]]), (1536, 768)).tolist() == [
        [0, 0, 130, 130],
        [335, 735, 465, 865],
        [638, 1406, 768, 1536],
    ]


def test_boxes_and_masks_follow_their_pixels(tmp_path):
    image, mask = film(1), np.zeros((800, 600), np.uint8)
    image[500:560, 230:290] = mask[500:560, 230:290] = 255
    pictures = {
        "film": image,
        "mask": mask,
        "small": cv2.resize(mask, None, fx=0.87, fy=0.87, interpolation=0),
        "skewed": mask[:, :400],
        "blank": 0 * mask,
    }
    for name, pixels in pictures.items():
        cv2.imwrite(str(tmp_path / f"{name}.png"), pixels)
    lesions = [
        "230,500,290,560,",
        ",,,,mask.png",
        ",,,,small.png",
        ",,,,skewed.png",
        "500,500,560,560,",
        "-27,380,40,420,",
    ]
    rows = [f"film.png,p,1,{lesion}" for lesion in lesions] + ["blank.png,q,0,,,,,"]
    (tmp_path / "t.csv").write_text("\n".join(["path,patient_id,label,x0,y0,x1,y1,mask", *rows]))
    cohort = MammographyCohort(tmp_path, tmp_path / "t.csv", image_size=[384, 192])
    store = cohort.images
    left, top, width, height = cv2.boundingRect((store["film.png"] > 240).view(np.uint8))
    boxes = store.lesions[BOX].to_numpy()
    assert box_iou(boxes[:3], np.array([left, top, left + width, top + height])).min() > 0.85
    assert unpack_outline(store.lesions.outline[1], boxes[1]).mean() > 0.95
    assert np.isnan(boxes[3:5]).all()
    for note, word in zip(store.lesions.note[2:], ["rescaled", "another shape", "background", "clipped"], strict=True):
        assert word in note
    cohort.make("preprocess")
    listed = read_csv(cohort.results / "test/lesions.csv")[BOX].values.tolist()
    assert listed[:2] == [[230, 500, 290, 560]] * 2 and listed[5] == [0, 380, 40, 420]
    assert "box_on_background" in set(read_csv(cohort.audit).kind)
    assert read_csv(cohort.splits).reason.tolist() == ["", "blank image"]


def test_peak_memory_does_not_grow_with_the_cohort(tmp_path):
    cv2.imwrite(str(tmp_path / "film.pgm"), film(0.25))
    script = """

from pathlib import Path
from oncobench.mammography.jobs import PreprocessImages
from oncobench.mammography.settings import Framing
from oncobench.workflow.job import Place
from oncobench.workflow.keys import Trace
job = PreprocessImages(Place(Path("results"), "a"), Path("samples.csv"), Path("lesions.csv"), 0, 1, Framing((512, 256)))
Trace(job, forced=True).bring_up_to_date()
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""

    def peak(count):
        table = pd.DataFrame(
            {"sample_id": range(count), "path": "film.pgm", "label": 1, "x0": 1, "y0": 50, "x1": 40, "y1": 150}
        )
        table[["sample_id", "path"]].to_csv(tmp_path / "samples.csv", index=False)
        table.drop(columns="path").to_csv(tmp_path / "lesions.csv", index=False)
        return int(subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path))

    if sys.platform != "linux":
        pytest.skip("reads /proc")
    assert peak(800) < 1.2 * peak(80)


def test_every_boxed_mias_film_keeps_its_lesion(real_data, tmp_path):
    store = MammographyCohort(tmp_path, real_data / "mini-mias/cohort.csv").images
    boxes = read_csv(real_data / "mini-mias/cohort.csv").dropna(subset="x0")
    assert boxes.path.nunique() == 86
    for path, box in zip(boxes.path, boxes[BOX].to_numpy(), strict=True):
        x, y = store.transform(path).forward(box).reshape(2, 2).mean(0)
        assert min(x, y) >= 0 and store[path][int(y), int(x)] > 0, path
