"""`oncobench init`."""

from pathlib import Path

from oncobench.storage.files import write_text

STARTER = Path(__file__).with_name("starter")


def init(folder: Path) -> None:
    """Write the starter files, keeping any that exist."""
    for source in sorted(STARTER.glob("*.*")):
        target = folder / ("data" if source.suffix == ".csv" else "") / source.name
        if target.exists():
            print(f"kept    {target}")
        else:
            write_text(source.read_text(encoding="utf-8"), target)
            print(f"written {target}")
    print("`oncobench run` now runs the demo. To use your data, fill in a table and name its cohort under `run`.")
