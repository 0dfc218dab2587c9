"""Run a source and store what it found."""

import logging
from pathlib import Path
from pkgutil import resolve_name

import pandas as pd

from oncobench.cohorts.findings import Finding
from oncobench.cohorts.jobs import IndexDataset
from oncobench.cohorts.sources.common import Index
from oncobench.config.registry import SOURCES
from oncobench.errors import InputError, some
from oncobench.storage.tables import write_csv
from oncobench.workflow.keys import Trace


def index_dataset(job: IndexDataset, trace: Trace) -> None:
    """A download may be partial, but not without any image."""
    index: Index = resolve_name(SOURCES[job.source].read)(Path(job.path), **job.options)
    if "path" in index.samples:
        missing = index.samples.sample_id[index.samples.path == ""]
        if len(missing) == len(index.samples):
            raise InputError(
                f"{job.path}: the tables are here, but none of their {len(missing):,} images. "
                "The target `download` fetches them."
            )
        if len(missing):
            logging.warning("%d images are not in the download: %s", len(missing), some(missing, len(missing)))
    trace.listed(index.searched)
    write_csv(pd.DataFrame(index.findings, columns=list(Finding._fields)), job.findings)
    write_csv(index.samples, job.samples)
    write_csv(index.lesions_or_scans, job.lesions_or_scans)
