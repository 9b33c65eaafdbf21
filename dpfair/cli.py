"""What all commands share: Hydra-style arguments, short errors and a quiet Ctrl-C."""

import argparse
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NoReturn

from dpfair.errors import UserError

BAD_INPUT = 2
INTERRUPTED = 130


class Parser(argparse.ArgumentParser):
    """An argument parser whose complaints are short, and whose options may stand between the overrides."""

    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}. See `{self.prog} --help`.")

    def read(self, argv: Sequence[str] | None = None) -> argparse.Namespace:
        return self.parse_intermixed_args(argv)


def parser(
    command: str, description: str, epilog: str = "", *, overrides: bool = True, add_help: bool = True
) -> Parser:
    """The parser of `python -m dpfair.<command>`. With `overrides` it fills `.overrides` and `.config_dirs`."""
    made = Parser(
        prog=f"python -m dpfair.{command}",
        description=description,
        epilog=epilog,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
        add_help=add_help,
    )
    if overrides:
        made.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="config overrides, in Hydra's syntax")
        made.add_argument(
            "--config-dir",
            "-cd",
            dest="config_dirs",
            action="append",
            default=[],
            type=Path,
            metavar="DIR",
            help="a folder with your own options, laid out like conf/",
        )
    return made


def run_command(main: Callable[[], int | None]) -> NoReturn:
    """Exit with what `main` returns. Bad input, a file that cannot be used and Ctrl-C give no traceback."""
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        status = main() or 0
        sys.stdout.flush()
    except UserError as error:
        print(f"Error: {error}", file=sys.stderr)
        status = BAD_INPUT
    except KeyboardInterrupt as interrupt:
        print(f"\n{str(interrupt) or 'Stopped.'}", file=sys.stderr)
        status = INTERRUPTED
    except BrokenPipeError:
        # The reader has gone, as `head` does. Without this, Python complains again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 1
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        print(f"Error: {where}{error.strerror or error}", file=sys.stderr)
        status = 1
    sys.exit(status)
