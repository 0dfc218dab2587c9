"""`oncobench predict` on one patient's columns, with a stored model of format 1."""

from functools import partial

from benchmarks import release

FIXTURES = release.ROOT / "tests/format1"


def prepare(folder):
    release.unpack(folder)
    rows = (FIXTURES / "inputs/scans/patients.csv").read_text().splitlines()
    (folder / "patient.csv").write_text("\n".join(rows[:2]))
    return "`oncobench predict` on one patient row, against release 0.1.0"


def run(folder, side):
    return release.predict(folder, side, FIXTURES / "models/stacked", folder / "patient.csv", "--scans", "none")


baseline, product = (partial(run, side=side) for side in release.SIDES)
