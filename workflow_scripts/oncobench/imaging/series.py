"""Sorting DICOM slices into stacks by their headers. File names and order play no part."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
from pydicom import Dataset

from oncobench.imaging.dicom import first, frame_headers, require_sane_size, terms, values

FEWEST_SLICES = 2
# Tags that tell apart several volumes in one series, in the order in which they are tried.
VOLUME_TAGS = [
    "EchoTime",
    "EffectiveEchoTime",
    "EchoNumbers",
    "TemporalPositionIdentifier",
    "TemporalPositionIndex",
    "DiffusionBValue",
    "ImageType",
    "FrameType",
    "ComplexImageComponent",
    "AcquisitionNumber",
]
# What the slices of a series still share when an exporter has given each of them new UIDs.
SERIES_TAGS = ["PatientID", "StudyDate", "Modality", "SeriesNumber", "SeriesDescription", "PixelSpacing"]


@dataclass
class Slice:
    """One frame of a DICOM file, and where it lies in the patient."""

    file: Path
    frame: int
    header: Dataset  # with an enhanced file's per-frame elements at the top level
    position: np.ndarray
    orientation: np.ndarray
    depth: float  # along the slice normal


def why_not_a_slice(header: Dataset) -> str:
    """Empty for an image that can be part of a volume."""
    kinds = terms(header, "ImageType")
    if header.get("Modality") == "SEG" or "SegmentationType" in header:
        return "segmentation"
    if header.get("Modality") == "RTDOSE":
        return "radiotherapy dose"
    if kinds & {"LOCALIZER", "SCOUT"}:
        return "localizer"
    if kinds & {"SCREEN SAVE", "DOSE_INFO", "DOSE REPORT"} or header.get("SamplesPerPixel", 1) > 1:
        return "screenshot"
    if (
        "Rows" not in header
        or len(values(header, "ImagePositionPatient")) != 3
        or len(values(header, "ImageOrientationPatient")) != 6
    ):
        return "screenshot or other object without a position"
    return ""


def slices_of(file: Path, header: Dataset, set_aside: Counter[str]) -> Iterator[Slice]:
    """A file's slices. Its other frames are counted in `set_aside`, by reason."""
    require_sane_size(file, header.get("Rows", 0) * header.get("Columns", 0))
    for frame, own in enumerate(frame_headers(header)):
        if reason := why_not_a_slice(own):
            set_aside[reason] += 1
            continue
        position, orientation = np.array(own.ImagePositionPatient, float), np.array(own.ImageOrientationPatient, float)
        yield Slice(
            file,
            frame,
            own,
            position,
            orientation,
            round(float(position @ np.cross(orientation[:3], orientation[3:])), 2),
        )


def _grouped(slices: list[Slice], key: Callable[[Slice], Hashable]) -> list[list[Slice]]:
    groups = defaultdict(list)
    for item in slices:
        groups[key(item)].append(item)
    return list(groups.values())


def stacks_of(slices: list[Slice]) -> list[list[Slice]]:
    """Each volume's slices by depth. The longest comes first, then the earliest acquired."""

    def sequence(item: Slice) -> tuple[int, int, str, int]:
        numbers = (int(first(item.header, name, 0)) for name in ("SeriesNumber", "InstanceNumber"))
        return next(numbers), next(numbers), str(item.header.get("SOPInstanceUID")), item.frame

    # A file that was copied twice is one slice.
    unique = {(item.header.get("SOPInstanceUID", item.file), item.frame, item.depth): item for item in slices}
    series = _by_series(sorted(unique.values(), key=sequence))
    stacks = [stack for members in series for stack in _by_orientation(members)]
    for tag in VOLUME_TAGS:
        stacks = [part for stack in stacks for part in _split_if_overlapping(stack, tag)]
    stacks = [part for stack in stacks for part in _split_repeats(stack)]
    stacks.sort(key=lambda stack: (-len(stack), sequence(stack[0])))
    return [sorted(stack, key=lambda item: item.depth) for stack in stacks]


def _by_series(slices: list[Slice]) -> list[list[Slice]]:
    """A series UID that only one slice has says nothing about where that slice belongs."""
    uses = Counter(item.header.get("SeriesInstanceUID") for item in slices)

    def series(item: Slice) -> Hashable:
        uid = item.header.get("SeriesInstanceUID")
        name = uid if uid and uses[uid] > 1 else tuple(str(item.header.get(tag)) for tag in SERIES_TAGS)
        return name, item.header.Rows, item.header.Columns

    return _grouped(slices, series)


def _by_orientation(slices: list[Slice]) -> Iterator[list[Slice]]:
    while slices:
        alike = [np.abs(item.orientation - slices[0].orientation).max() < 0.01 for item in slices]
        yield [item for item, same in zip(slices, alike, strict=True) if same]
        slices = [item for item, same in zip(slices, alike, strict=True) if not same]


def _split_if_overlapping(stack: list[Slice], tag: str) -> list[list[Slice]]:
    """Some scanners number each rotation as an acquisition, so only parts that overlap are different volumes."""
    parts = _grouped(stack, lambda item: str(item.header.get(tag)))
    spans = sorted((min(item.depth for item in part), max(item.depth for item in part)) for part in parts)
    overlapping = any(later[0] <= earlier[1] for earlier, later in pairwise(spans))
    return parts if overlapping and max(map(len, parts)) >= FEWEST_SLICES else [stack]


def _split_repeats(stack: list[Slice]) -> list[list[Slice]]:
    """The n-th visit to each position belongs to the n-th volume."""
    visits: Counter[float] = Counter()

    def visit(item: Slice) -> int:
        visits[item.depth] += 1
        return visits[item.depth]

    return _grouped(stack, visit)
