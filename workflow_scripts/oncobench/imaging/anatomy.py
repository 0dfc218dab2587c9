"""Which of a folder's volumes shows the anatomy."""

import re
from pathlib import Path

from pydicom import Dataset

from oncobench.errors import UnusableScanError
from oncobench.imaging.dicom import terms
from oncobench.imaging.series import Slice

ANATOMICAL = {"CT", "MR"}
FUNCTIONAL = {"PT": "PET", "NM": "SPECT"}
# Values of ImageType and its enhanced relatives. P, R and I are the phase, real and imaginary parts of an MR signal.
MAP_TYPE = re.compile(r"[PRI]|PHASE|REAL|IMAGINARY|E?ADC|FA|MIP|MIP_\w+|PROJECTION IMAGE|MASK|VELOCITY|.*MAP")
MAP_DESCRIPTION = re.compile(r"FIELD.?MAP|(?<![A-Z])(FMAP|B[01].?MAP|T[12].?MAP|M?U.?MAP|ADC|MIP|MASK)(?![A-Z])")


def choose_stack(path: Path, stacks: list[list[Slice]]) -> tuple[list[Slice], set[str]]:
    """The first stack that shows anatomy, or else the first of all; and what the others are."""
    kinds = [_why_not_anatomy(stack[0].header) for stack in stacks]
    anatomical = [stack for stack, kind in zip(stacks, kinds, strict=True) if not kind]
    if {stack[0].header.get("Modality") for stack in anatomical} >= ANATOMICAL:
        raise UnusableScanError(path, "several volumes, both CT and MR: give each its own folder")
    chosen = (anatomical or stacks)[0]
    return chosen, {
        kind or "other volumes in the folder" for stack, kind in zip(stacks, kinds, strict=True) if stack is not chosen
    }


def _why_not_anatomy(header: Dataset) -> str:
    modality = str(header.get("Modality", ""))
    if modality not in ANATOMICAL:
        return FUNCTIONAL.get(modality, "a volume that is neither CT nor MR")
    types = terms(header, "ImageType", "FrameType", "ComplexImageComponent")
    if any(map(MAP_TYPE.fullmatch, types)) or any(map(MAP_DESCRIPTION.search, terms(header, "SeriesDescription"))):
        return "phase image, projection or map"
    return ""
