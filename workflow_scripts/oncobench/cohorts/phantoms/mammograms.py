"""Phantom mammograms. Only a lesion's shape decides the label."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd

from oncobench.cohorts.phantoms.dicom import write_dicom
from oncobench.storage.tables import BOX, write_csv

HEIGHT, WIDTH, RADIUS = 384, 288, 17
NORMAL_SHARE = 0.15
KINDS: list[dict[str, str]] = [
    {"label": "benign", "lesion_type": "mass", "shape": "round", "margin": "circumscribed"},
    {"label": "benign", "lesion_type": "mass", "shape": "oval", "margin": "circumscribed"},
    {"label": "benign", "lesion_type": "calcification", "morphology": "rim", "distribution": "single"},
    {"label": "malignant", "lesion_type": "mass", "shape": "irregular", "margin": "spiculated"},
    {"label": "malignant", "lesion_type": "calcification", "morphology": "pleomorphic", "distribution": "clustered"},
    {"label": "malignant", "lesion_type": "calcification", "morphology": "fine linear", "distribution": "linear"},
]


def write_mammograms(patients: int, seed: int, table: Path) -> list[Path]:
    """Two views of one breast per patient, in both polarities. Returns the images' paths."""
    rng, rows = np.random.default_rng(seed), []
    for number in range(patients):
        kind = {"label": "normal"} if rng.random() < NORMAL_SHARE else KINDS[rng.integers(len(KINDS))]
        side, site, density = rng.choice(["L", "R"]), rng.choice(["north", "south"]), int(rng.integers(1, 5))
        for view in ("CC", "MLO"):
            image, box = draw_mammogram(rng, kind, side, view, density)
            path, inverted = f"images/{number:05d}-{view}.dcm", site == "south"
            stored = np.rint(4095 * (1 - image if inverted else image)).astype(np.uint16)
            header: dict[str, Any] = {
                "PhotometricInterpretation": "MONOCHROME1" if inverted else "MONOCHROME2",
                "BitsStored": 12,
            }
            identity = {
                "PatientID": f"phantom-{number:05d}",
                "PatientName": "Synthetic^Phantom",
                "PatientBirthDate": "19500101",
            }
            write_dicom(
                table.parent / path, stored, Modality="MG", WindowCenter=2048, WindowWidth=4096, **header, **identity
            )
            described = {"side": side, "view": view, "site": site, "density": density}
            rows.append(
                {
                    "path": path,
                    "patient_id": identity["PatientID"],
                    **described,
                    **kind,
                    **dict(zip(BOX, box, strict=False)),
                }
            )
    write_csv(pd.DataFrame(rows), table)
    return [table.parent / row["path"] for row in rows]


def draw_mammogram(
    rng: np.random.Generator, kind: dict[str, str], side: str, view: str, density: int
) -> tuple[np.ndarray, list[int]]:
    """A film in [0, 1], and its lesion's box if it has one."""
    y, x = np.ogrid[:HEIGHT, :WIDTH]
    reach, half_height = rng.uniform(170, 195), rng.uniform(165, 185)
    depth = (1 - (x / reach) ** 2 - ((y - HEIGHT / 2) / half_height) ** 2).clip(0)
    texture = sum(weight * _smooth_noise(rng, scale) for scale, weight in ((32, 0.02), (10, 0.012), (3, 0.008)))
    image = np.where(depth > 0, 0.1 + 0.16 * depth**0.5 + (0.7 + 0.15 * density) * texture, 0.0)
    if view == "MLO":
        image += 0.07 * (depth > 0) * (x / 60 + y / 170 < 1)
    box = []
    if "lesion_type" in kind:
        angle, distance = rng.uniform(-1.1, 1.1), rng.uniform(0.35, 0.72)
        centre = np.array(
            [distance * reach * np.cos(angle), HEIGHT / 2 + distance * half_height * np.sin(angle)]
        ).astype(int)
        lesion = _draw_lesion(rng, kind.get("shape") or kind["morphology"], centre)
        image += rng.uniform(0.5, 0.62) * cv2.GaussianBlur(lesion / 255, (0, 0), 0.8)
        left, top, width, height = cv2.boundingRect(lesion)
        box = [left, top, left + width, top + height]
    if side == "R":
        image = image[:, ::-1]
        box = box and [WIDTH - box[2], box[1], WIDTH - box[0], box[3]]
    label = cv2.putText(
        np.zeros((HEIGHT, WIDTH), np.uint8),
        f"{side} {view}",
        (8 if side == "R" else WIDTH - 78, 26),
        cv2.FONT_HERSHEY_SIMPLEX,
        0.7,
        (255,),
        2,
    )
    return (image + label / 255 + rng.normal(0.01, 0.004, image.shape)).clip(0, 1), box


def _smooth_noise(rng: np.random.Generator, scale: int) -> np.ndarray:
    return cv2.resize(
        rng.normal(size=(HEIGHT // scale, WIDTH // scale)), (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC
    )


def _draw_lesion(rng: np.random.Generator, form: str, centre: np.ndarray) -> np.ndarray:
    canvas, white = np.zeros((HEIGHT, WIDTH), np.uint8), (255,)
    radius, turn = RADIUS * rng.uniform(0.9, 1.1), rng.uniform(0, 2 * np.pi)

    def at(distance: float, angle: float) -> list[int]:
        return (
            (centre + distance * radius * np.array([np.cos(angle + turn), np.sin(angle + turn)]))
            .round()
            .astype(int)
            .tolist()
        )

    if form in ("round", "oval"):
        axes = (0.85, 0.85) if form == "round" else (1.05, 0.5)
        cv2.ellipse(canvas, at(0, 0), [round(axis * radius) for axis in axes], np.degrees(turn), 0, 360, white, -1)
    elif form == "rim":
        cv2.circle(canvas, at(0, 0), round(0.8 * radius), white, 3)
    elif form == "irregular":
        cv2.circle(canvas, at(0, 0), round(0.4 * radius), white, -1)
        for angle in np.linspace(0, 2 * np.pi, 8)[1:] + rng.normal(0, 0.1, 7):
            cv2.line(canvas, at(0, 0), at(rng.uniform(0.9, 1.15), angle), white, 2)
    elif form == "pleomorphic":
        for distance, angle in [
            (0.05, 0),
            *((rng.uniform(0.6, 0.95), angle) for angle in np.linspace(0, 2 * np.pi, 8)[1:]),
        ]:
            cv2.circle(canvas, at(distance, angle), int(rng.integers(2, 4)), white, -1)
    else:
        for start in (-1.1, -0.3, 0.5):
            cv2.line(canvas, at(start, rng.normal(0, 0.2)), at(start + 0.5, rng.normal(0, 0.2)), white, 3)
    return canvas
