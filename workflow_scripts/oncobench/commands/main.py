"""The `oncobench` command."""

import argparse
import sys
from importlib import import_module
from pathlib import Path

from oncobench import __version__
from oncobench.errors import InputError
from oncobench.storage.home import ensure_cache_folder
from oncobench.workflow.garbage import collect_garbage_seldom


def make_parser() -> argparse.ArgumentParser:
    """The options of every subcommand but `run`."""
    parser = argparse.ArgumentParser(
        prog="oncobench", description="Cancer-imaging benchmarks, from the raw download to the report."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("run", help="run the workflow in this folder; all further arguments go to Snakemake")
    init = commands.add_parser("init", help="write a starter config and example tables")
    init.add_argument("folder", type=Path, nargs="?", default=Path())
    doctor = commands.add_parser("doctor", help="check decoders, GPU, weights, disk and data paths")
    doctor.add_argument("--configfile", type=Path, help="read after ./config.yaml")
    predict = commands.add_parser("predict", help="score new patients with a trained model")
    predict.add_argument("model", type=Path, help="a model folder, such as results/COHORT/MODEL/seed8/model")
    predict.add_argument(
        "inputs", type=Path, nargs="+", help="mammograms or folders of them, or one table of images or patients"
    )
    predict.add_argument("-o", "--output", type=Path, default=Path("predictions.csv"), help="default: %(default)s")
    predict.add_argument(
        "--scans", help="the patients' table of scans, or 'none' (default: scans.csv beside their table)"
    )
    predict.add_argument("--pixel-aspect", type=float, help="a pixel's height over its width, in squashed mammograms")
    predict.add_argument("--fold", type=int, help="use this fold's model alone (default: the mean of all folds)")
    predict.add_argument("--model-file", default="", help="the Python file of a model of your own")
    predict.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")
    return parser


def main() -> None:
    """Run a subcommand. A mistake in the input is one message, without a traceback."""
    # argparse would claim some of Snakemake's options, such as --help.
    options = (
        {"command": "run", "arguments": sys.argv[2:]} if sys.argv[1:2] == ["run"] else vars(make_parser().parse_args())
    )
    command = str(options.pop("command"))
    ensure_cache_folder()
    collect_garbage_seldom()
    try:
        getattr(import_module(f"oncobench.commands.{command}"), command)(**options)
    except (InputError, OSError) as error:
        sys.exit(f"Error: {error}")
