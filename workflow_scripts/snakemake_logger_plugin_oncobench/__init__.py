"""`snakemake --logger oncobench`: progress by stage in place of each job's bookkeeping.

Every start of Snakemake imports this, so it imports nothing of oncobench. The Snakefile hands it a display.
"""

import logging
import sys
from typing import Any

from snakemake_interface_logger_plugins.base import LogHandlerBase


class LogHandler(LogHandlerBase):
    """Without a display, as in a dry run, it prints what Snakemake would, less its greetings."""

    writes_to_stream = has_filter = True
    writes_to_file = has_formatter = needs_rulegraph = False
    display: Any = None

    def emit(self, record: logging.LogRecord) -> None:
        if self.display:
            self.display.take(record, self.format)
        elif self.common_settings.dryrun or record.levelno >= logging.WARNING:
            print(self.format(record), file=sys.stderr)

    def close(self) -> None:
        if self.display:
            self.display.close()
        super().close()
