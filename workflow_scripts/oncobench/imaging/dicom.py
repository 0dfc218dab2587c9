"""Opening DICOM files safely, on disk or inside a zip."""

import io
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import IO, Any

import pydicom
from pydicom import Dataset
from pydicom.multival import MultiValue
from pydicom.uid import ImplicitVRLittleEndian

from oncobench.errors import InputError
from oncobench.storage.files import ARCHIVE_SEPARATOR

MAX_PIXELS = 200_000_000
# Validation warnings quote the offending value, which may be a name or a birth date.
pydicom.config.settings.reading_validation_mode = pydicom.config.IGNORE


@cache
def open_archive(path: str) -> zipfile.ZipFile:
    """A zip that stays open, since reading its index is slow."""
    return zipfile.ZipFile(path)


@contextmanager
def opened(path: str | Path) -> Iterator[IO[bytes]]:
    """Open a file or `archive.zip::member`. Whatever a decoder raises then names the file."""
    archive, _, member = str(path).partition(ARCHIVE_SEPARATOR)
    try:
        with io.BytesIO(open_archive(archive).read(member)) if member else open(path, "rb") as stream:
            yield stream
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(f"{path}: this file does not exist.") from None
    except Exception as error:
        raise InputError(f"{path}: this file is damaged or cannot be decoded ({error}).") from None


def is_dicom(stream: IO[bytes]) -> bool:
    """Judged by content, whatever the suffix."""
    start = stream.read(132)
    stream.seek(0)
    # Old files lack the preamble and open with an element of group 2 or 8.
    return start[128:] == b"DICM" or start[:2] in (b"\x02\x00", b"\x08\x00")


def read_dataset(stream: IO[bytes], pixels: bool) -> Dataset:
    """The header, with or without the pixel data, even if the file lacks its preamble."""
    stream.seek(0)
    dataset = pydicom.dcmread(stream, stop_before_pixels=not pixels, force=True)
    if "TransferSyntaxUID" not in dataset.file_meta:
        dataset.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian
    return dataset


def read_header(path: str | Path) -> Dataset | None:
    """None for a file that is not DICOM."""
    with opened(path) as stream:
        return read_dataset(stream, pixels=False) if is_dicom(stream) else None


def values(dataset: Dataset, keyword: str) -> list[Any]:
    """An element as a list, whether it is absent, empty, single or multiple."""
    value = dataset.get(keyword)
    if value is None or value == "":
        return []
    return list(value) if isinstance(value, MultiValue | list) else [value]


def first(dataset: Dataset, keyword: str, default: Any = None) -> Any:
    """An element's first value, or `default` if it has none."""
    return next(iter(values(dataset, keyword)), default)


def terms(dataset: Dataset, *keywords: str) -> set[str]:
    """All values of these elements, in capitals."""
    return {str(value).strip().upper() for keyword in keywords for value in values(dataset, keyword)}


def frame_headers(header: Dataset) -> Iterator[Dataset]:
    """A header per frame, with an enhanced file's functional groups at the top level."""
    shared = (header.get("SharedFunctionalGroupsSequence") or [[]])[0]
    own = header.get("PerFrameFunctionalGroupsSequence")
    if not shared and not own:
        yield header
        return
    for groups in own or [[]]:
        flat = Dataset()
        flat.update(header)
        flat.file_meta = header.file_meta
        for macro in [*shared, *groups]:
            if macro.VR == "SQ" and macro.value:
                flat.update(macro.value[0])
        yield flat


def require_sane_size(path: str | Path, pixels: int) -> None:
    """Refuse an image before it is decoded, if it would not fit in memory."""
    if pixels > MAX_PIXELS:
        raise InputError(
            f"{path}: the header claims {pixels / 1e6:,.0f} megapixels; the limit is {MAX_PIXELS // 10**6}."
        )
