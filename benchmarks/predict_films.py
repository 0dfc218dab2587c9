"""`oncobench predict` on 200 full-size films, with a stored model of format 1 whose backbone is small."""

from functools import partial

from benchmarks import release
from benchmarks.common import write_films

COUNT = 200


def prepare(folder):
    release.unpack(folder)
    write_films(folder, 8, COUNT)
    return f"`oncobench predict` on {COUNT} films, against release 0.1.0"


def run(folder, side):
    return release.predict(folder, side, release.ROOT / "tests/format1/models/protopnet", *sorted(folder.glob("*.dcm")))


baseline, product = (partial(run, side=side) for side in release.SIDES)
