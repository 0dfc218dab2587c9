"""The contact sheet of a cohort's raw scans."""

import numpy as np
from PIL import Image

from oncobench.cohorts.sheets import SHEET_WIDTH, sample_numbers, save_sheet
from oncobench.kidney.jobs import DrawScanSheet
from oncobench.storage.tables import read_csv

MOST_SCANS = 180


def draw_scan_sheet(job: DrawScanSheet) -> None:
    """A volume's three middle slices; a slide, its tissue mask and the tissue kept."""
    inspected = job.store.inspected
    scans, numbers = read_csv(inspected).query("preview != ''"), sample_numbers(read_csv(job.manifest))
    scans = scans.assign(sure=scans.note == "", turn=scans.groupby("modality").cumcount()).sort_values(
        ["sure", "turn"], kind="stable"
    )
    tiles = [
        (
            Image.fromarray(np.load(inspected.parent / f"shard{scan.shard}" / "previews" / scan.preview)),
            f"{numbers[scan.sample_id]} {scan.modality}",
            scan.note,
        )
        for scan in scans[:MOST_SCANS].itertuples()
    ]
    save_sheet(
        tiles or [(Image.new("RGB", (SHEET_WIDTH // 4, 1)), "This cohort has no raw scans to show.", "")], job.sheet
    )
