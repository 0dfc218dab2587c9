"""Many small files from a server on loopback that is slow to answer and refuses one request in twenty.

The release does not ask again for a listing, so only its files are refused. It could not finish otherwise.
"""

from functools import partial
from itertools import count

from tests.bucket import made_up_series, serving

from benchmarks import release

SERIES, FILES, DELAY = 200, 10, 0.05
FETCH = """
import pathlib, sys, time, pandas
from oncobench.cohorts.download.idc import fetch_series
from oncobench.cohorts.download.transfer import Remote
started = time.perf_counter()
fetch_series(pandas.read_csv("series.csv"), pathlib.Path("files"), Remote(sys.argv[1]))
print(time.perf_counter() - started)
"""


def prepare(folder):
    release.unpack(folder)
    return f"Downloading {SERIES * FILES:,} small files, against release 0.1.0"


def run(folder, side):
    """The seconds, and how many files arrived intact."""
    with serving(page=1000, delay=DELAY) as server:
        (series, server.files), requests = made_up_series(SERIES, FILES), count()
        server.refuse = lambda _, query: None if next(requests) % 20 or (query and side == "baseline") else {}
        series.to_csv(folder / side / "series.csv")
        seconds = float(release.python(folder, side, "-c", FETCH, server.mirror))
    arrived = {file.read_bytes() for file in (folder / side).rglob("*.dcm")}
    assert arrived == set(server.files.values())
    return seconds, len(arrived)


baseline, product = (partial(run, side=side) for side in release.SIDES)
