"""Downloads that resume, and that take their final name only once verified. A pooled session does the retrying."""

import hashlib
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from xml.etree import ElementTree

import requests
import urllib3
from requests.adapters import HTTPAdapter

from oncobench.errors import InputError

CONNECTIONS = 48
# It waits as long as `Retry-After` says, and otherwise twice as long each time, for a minute in all.
RETRY = urllib3.Retry(
    8, connect=3, status_forcelist=[408, 429, 500, 502, 503, 504], backoff_factor=0.25, backoff_jitter=0.1
)
ATTEMPTS = 4  # at a file that breaks off or arrives damaged
TIMEOUT = 60
RANGE_NOT_SATISFIABLE, PARTIAL_CONTENT = 416, 206


class Remote:
    """With a mirror, https://HOST/PATH is asked for at MIRROR/HOST/PATH."""

    def __init__(self, mirror: str = "") -> None:
        self.mirror, self.session = mirror, requests.Session()
        for scheme in ("http://", "https://"):
            self.session.mount(scheme, HTTPAdapter(pool_maxsize=2 * CONNECTIONS, max_retries=RETRY))

    def _get(self, url: str, query: dict[str, str] | None = None, start: int = 0) -> requests.Response:
        address = f"{self.mirror.rstrip('/')}/{url.removeprefix('https://')}" if self.mirror else url
        headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={start}-"} if start else {})
        try:
            response = self.session.get(address, params=query, headers=headers, stream=True, timeout=TIMEOUT)
            if response.status_code != RANGE_NOT_SATISFIABLE:
                response.raise_for_status()
        except requests.RequestException as error:
            raise _failed(url, error) from None
        return response

    def fetch(self, url: str, target: Path, verify: Callable[[Path], object]) -> None:
        """`verify` raises InputError for the wrong content, such as an error page."""
        if target.exists():
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".partial-{target.name}")
        for _ in range(ATTEMPTS):
            with self._get(url, start=partial.stat().st_size if partial.exists() else 0) as response:
                try:
                    if response.status_code != RANGE_NOT_SATISFIABLE:
                        with partial.open("ab" if response.status_code == PARTIAL_CONTENT else "wb") as stream:
                            shutil.copyfileobj(response.raw, stream)
                    verify(partial)
                except urllib3.exceptions.HTTPError as error:
                    problem = str(error)
                except InputError as error:
                    problem = f"the server sent the wrong content: {str(error).removeprefix(f'{partial}: ')}"
                    partial.unlink()
                else:
                    partial.replace(target)
                    return
        raise _failed(url, problem)

    def list_bucket(self, bucket: str, prefix: str) -> Iterator[tuple[str, int, str]]:
        """The key, size and ETag of each object in a public S3 bucket."""
        query = {"list-type": "2", "prefix": prefix}
        while True:
            listing = self._page(bucket, query)
            for item in listing.iterfind("{*}Contents"):
                key, size, tag = (item.findtext(f"{{*}}{name}", "") for name in ("Key", "Size", "ETag"))
                yield key, int(size), tag.strip('"')
            if not (token := listing.findtext("{*}NextContinuationToken")):
                return
            query["continuation-token"] = token

    def _page(self, bucket: str, query: dict[str, str]) -> ElementTree.Element:
        for _ in range(ATTEMPTS):
            try:
                return ElementTree.fromstring(self._get(f"{bucket}/", query).content)
            except (requests.RequestException, ElementTree.ParseError) as error:
                problem = f"its listing is damaged: {error}"
        raise _failed(bucket, problem)


def _failed(url: str, problem: object) -> InputError:
    return InputError(f"{url} could not be downloaded ({problem}). Run `download` again to resume.")


def verify_object(file: Path, size: int, tag: str) -> None:
    """An ETag is the MD5 of the content, unless the object was uploaded in parts."""
    with file.open("rb") as stream:
        intact = (
            "-" in tag or hashlib.file_digest(stream, lambda: hashlib.md5(usedforsecurity=False)).hexdigest() == tag
        )
    if file.stat().st_size != size or not intact:
        raise InputError("its size or checksum differs from the listed one")
