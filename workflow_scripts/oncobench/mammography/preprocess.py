"""One shard of the image store: cropped images, and lesions placed on them."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import xxhash
from tqdm import tqdm

from oncobench.cohorts.shards import in_shard
from oncobench.errors import InputError, UnusableScanError
from oncobench.imaging.breast import crop_breast
from oncobench.imaging.geometry import CROP, Transform, clip_boxes, cut, cut_with_margin, pack_outline
from oncobench.imaging.mammogram import open_mammogram
from oncobench.imaging.masks import read_mask
from oncobench.mammography.jobs import PreprocessImages
from oncobench.mammography.settings import Framing
from oncobench.storage.files import Json, atomic, require_space
from oncobench.storage.tables import BOX, LEXICON, ORIGINAL_BOX, read_csv, write_csv
from oncobench.workflow.keys import Trace

COLUMNS = [
    *("excluded", "pixel_hash", "stored_hash", "rows", "columns", "bits", "window", "manufacturer"),
    *(*CROP, "doubt", "signature"),
]
LESION_COLUMNS = ["sample_id", "label", *BOX, *ORIGINAL_BOX, "mask", "outline", "note", *LEXICON]
MASK_ASPECT_TOLERANCE = 0.02
IMAGES_AHEAD = 64


def preprocess_shard(job: PreprocessImages, trace: Trace) -> None:
    """The pixels go into `images.npy`, beside the tables."""
    table = read_csv(job.samples)
    table = table[(table.path != "") & in_shard(table.sample_id, job.shard, job.shards)].sort_values("sample_id")
    pixels, paths = job.inspected.with_name("images.npy"), table.path.tolist()
    records = trace.kept(pixels, trace.key())
    if records is None or [record["file_hash"] for record in records] != list(map(trace.read, paths)):
        records = _store_images(paths, records or [], pixels, job, trace)
        trace.keep(pixels, trace.key(), records)
    height, width = job.framing.size
    images = pd.DataFrame(records, columns=COLUMNS).assign(
        shard=job.shard, row=range(len(table)), height=height, width=width, pixel_aspect=job.framing.pixel_aspect
    )
    images.insert(0, "sample_id", table.sample_id.to_numpy())
    write_csv(_place_lesions(read_csv(job.listed), images[images.excluded == ""], pixels, trace), job.lesions_or_scans)
    write_csv(images, job.inspected)


def prepare_image(path: str | Path, size: Sequence[int], pixel_aspect: float = 0) -> tuple[np.ndarray, Json]:
    """The network's input, and what is recorded about it. No identifying header field is."""
    mammogram = open_mammogram(path)
    breast = crop_breast(mammogram, size, pixel_aspect)
    if breast is None:
        raise UnusableScanError(path, "blank image")
    header = [*mammogram.stored.shape, mammogram.bits, mammogram.window, mammogram.manufacturer]
    values = [
        "",
        mammogram.pixel_hash(),
        xxhash.xxh3_64_hexdigest(breast.image.data),
        *header,
        *breast.transform.crop,
        breast.doubt,
        breast.signature,
    ]
    return breast.image, dict(zip(COLUMNS, values, strict=True))


def _store_images(
    paths: list[str], earlier: list[Json], pixels: Path, job: PreprocessImages, trace: Trace
) -> list[Json]:
    """An image whose file has the same content as before is copied from the earlier store."""
    size = job.framing.size
    require_space(pixels.parent, len(paths) * size[0] * size[1], "this shard of the image store")
    known, records = {record["file_hash"]: row for row, record in enumerate(earlier)}, []
    strays = set(job.strays)

    def image_of(path: str) -> tuple[np.ndarray, Json]:
        content = trace.read(path)
        if content in known:
            return np.load(pixels, mmap_mode="r")[known[content]], earlier[known[content]]
        image, record = _prepare_or_set_aside(path, job.framing, path in strays)
        return image, record | {"file_hash": content}

    with atomic(pixels) as scratch, scratch.open("wb") as stream, ThreadPoolExecutor(trace.threads) as pool:
        np.lib.format.write_array_header_1_0(
            stream, {"descr": "|u1", "fortran_order": False, "shape": (len(paths), *size)}
        )
        # A batch at a time, so that a slow disk does not let the images pile up in memory.
        starts = range(0, len(paths), IMAGES_AHEAD)
        found = chain.from_iterable(pool.map(image_of, paths[start : start + IMAGES_AHEAD]) for start in starts)
        for image, record in tqdm(found, "preprocess", len(paths), unit="image", disable=None, leave=False):
            stream.write(image.data)
            records.append(record)
    return records


def _prepare_or_set_aside(path: str, framing: Framing, stray: bool) -> tuple[np.ndarray, Json]:
    try:
        return prepare_image(path, framing.size, framing.pixel_aspect)
    except InputError as error:
        if not (stray or isinstance(error, UnusableScanError)):
            raise
        return np.zeros(framing.size, np.uint8), {"excluded": str(error).removeprefix(f"{path}: ")}


def _place_lesions(lesions: pd.DataFrame, images: pd.DataFrame, pixels: Path, trace: Trace) -> pd.DataFrame:
    placed = []
    for lesion in lesions.merge(images, on="sample_id").to_dict("records"):
        transform = Transform.of(lesion)
        if lesion.get("mask"):
            trace.read(lesion["mask"])
            lesion |= _from_mask(lesion, transform)
        elif pd.notna(lesion.get("x0")):
            lesion |= _from_box(lesion, transform)
        if pd.notna(lesion.get("x0")):
            # Mapped anew each time, so that the pages read do not pile up in memory.
            covered = cut(np.load(pixels, mmap_mode="r")[lesion["row"]], [lesion[edge] for edge in BOX])
            if not covered.any():
                lesion |= dict.fromkeys([*BOX, *ORIGINAL_BOX]) | {
                    "outline": "",
                    "note": "a box lies on background and is not used",
                }
            elif np.count_nonzero(covered) < 0.25 * covered.size:
                lesion["note"] = "a box lies mostly on background"
        placed.append(lesion)
    return pd.DataFrame(placed).reindex(columns=LESION_COLUMNS)


def _from_box(lesion: Json, transform: Transform) -> Json:
    given = np.array([lesion[edge] for edge in BOX], float)
    inside = clip_boxes(given, (lesion["rows"], lesion["columns"]))
    box = np.rint(transform.forward(inside))
    box[2:] = np.maximum(box[2:], box[:2] + 1)
    note = "" if (inside == given).all() else "a box was clipped to the image"
    return _edges(clip_boxes(box, transform.size), inside) | {"note": note}


def _from_mask(lesion: Json, transform: Transform) -> Json:
    def unusable(cause: str) -> Json:
        boxed = _from_box(lesion, transform) if pd.notna(lesion.get("x0")) else {}
        return boxed | {"note": f"a mask {cause} and is not used"}

    mask = read_mask(lesion["mask"])
    if mask is None or not mask.any():
        return unusable("is empty or not two-valued")
    size = int(lesion["rows"]), int(lesion["columns"])
    if abs(mask.shape[0] / size[0] * size[1] / mask.shape[1] - 1) > MASK_ASPECT_TOLERANCE:
        return unusable("has another shape than its image")
    note = "" if mask.shape == size else "a mask was rescaled to its image"
    full = cv2.resize(mask, size[::-1], interpolation=cv2.INTER_NEAREST_EXACT) if note else mask
    coverage = cv2.resize(
        cut_with_margin(full, transform.crop) * 255,
        (transform.size[1], transform.size[0]),
        interpolation=cv2.INTER_AREA,
    )
    stored = (coverage > coverage.max() // 2).view(np.uint8)
    x, y, width, height = cv2.boundingRect(stored)
    box = [x, y, x + width, y + height]
    left, top, width, height = cv2.boundingRect(full)
    return _edges(box, [left, top, left + width, top + height]) | {
        "outline": pack_outline(cut(stored, box)),
        "note": note,
    }


def _edges(stored: Iterable[float], original: Iterable[float]) -> Json:
    return dict(zip([*BOX, *ORIGINAL_BOX], [*stored, *original], strict=True))
