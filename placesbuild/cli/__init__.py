"""The command line: arguments in, tables out. Commands import the library inside their bodies, to start quickly."""

import atexit
import gc
import io
import logging
import os
import signal
import sys
from typing import Annotated

import typer

from placesbuild import __version__
from placesbuild.cli import (
    building,
    collecting,
    curating,
    inspecting,
    learning,
    releasing,
    reviewing,
    studying,
)
from placesbuild.errors import PlacesbuildError, UsageError

app = typer.Typer(
    help="Build an image dataset from the web, and measure how good it is.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    # Its tracebacks print local variables, and those may hold keys.
    pretty_exceptions_enable=False,
)
for area in (collecting, curating, reviewing, inspecting, releasing, studying, learning, building):
    app.add_typer(area.commands)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"placesbuild {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(message)s"))
    log = logging.getLogger("placesbuild")
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    # Importing torch makes a million objects that last. Searching them for cycles, at start and at exit, takes seconds.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # A scheduler's stop is as orderly as Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app(prog_name="placesbuild")
    except PlacesbuildError as error:
        _fail(str(error), 2 if isinstance(error, UsageError) else 1)
    except OSError as error:
        cause = error.strerror or str(error)
        _fail(f"{cause}: {os.fsdecode(error.filename)}." if isinstance(error.filename, str) else f"{cause}.", 1)
    except MemoryError:
        _fail("There is not enough memory for this job.", 1)


def _fail(message: str, status: int) -> None:
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(status)
