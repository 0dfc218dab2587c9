"""HTTP downloads that resume, and that take their final name only once verified."""

import hashlib
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import requests
import urllib3

from oncobench.errors import InputError

ATTEMPTS = 4
TIMEOUT = 60
RANGE_NOT_SATISFIABLE, PARTIAL_CONTENT = 416, 206


@dataclass
class Remote:
    """With a mirror, https://HOST/PATH is asked for at MIRROR/HOST/PATH."""

    mirror: str = ""

    def address(self, url: str) -> str:
        return f"{self.mirror.rstrip('/')}/{url.removeprefix('https://')}" if self.mirror else url

    def fetch(self, url: str, target: Path, verify: Callable[[Path], object]) -> None:
        """`verify` raises InputError for the wrong content, such as an error page."""
        if target.exists():
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".partial-{target.name}")
        for _ in range(ATTEMPTS):
            try:
                self._continue(url, partial)
                verify(partial)
            except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
                problem = str(error)
            except InputError as error:
                problem = f"the server sent the wrong content: {str(error).removeprefix(f'{partial}: ')}"
                partial.unlink()
            else:
                partial.replace(target)
                return
        raise InputError(f"{url} could not be downloaded ({problem}). Run `download` again to resume.")

    def _continue(self, url: str, partial: Path) -> None:
        have = partial.stat().st_size if partial.exists() else 0
        headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={have}-"} if have else {})
        with requests.get(self.address(url), headers=headers, stream=True, timeout=TIMEOUT) as response:
            if response.status_code != RANGE_NOT_SATISFIABLE:
                response.raise_for_status()
                with partial.open("ab" if response.status_code == PARTIAL_CONTENT else "wb") as stream:
                    shutil.copyfileobj(response.raw, stream)

    def list_bucket(self, bucket: str, prefix: str) -> Iterator[tuple[str, int, str]]:
        """The key, size and ETag of each object in a public S3 bucket."""
        query = {"list-type": "2", "prefix": prefix}
        while True:
            try:
                response = requests.get(self.address(f"{bucket}/"), query, timeout=TIMEOUT)
                response.raise_for_status()
                listing = ElementTree.fromstring(response.content)
            except (requests.RequestException, ElementTree.ParseError) as error:
                raise InputError(f"{bucket} could not be listed ({error}). Run `download` again to resume.") from None
            for item in listing.iterfind("{*}Contents"):
                key, size, tag = (item.findtext(f"{{*}}{name}", "") for name in ("Key", "Size", "ETag"))
                yield key, int(size), tag.strip('"')
            if not (token := listing.findtext("{*}NextContinuationToken")):
                return
            query["continuation-token"] = token


def verify_object(file: Path, size: int, tag: str) -> None:
    """An ETag is the MD5 of the content, unless the object was uploaded in parts."""
    with file.open("rb") as stream:
        intact = (
            "-" in tag or hashlib.file_digest(stream, lambda: hashlib.md5(usedforsecurity=False)).hexdigest() == tag
        )
    if file.stat().st_size != size or not intact:
        raise InputError("its size or checksum differs from the listed one")
