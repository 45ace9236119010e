"""The `nearkin` command: parse the arguments, call the model, print."""

import atexit
import gc
import os
import sys

from nearkin.cli.commands import app
from nearkin.cli.terminal import reporting, say
from nearkin.errors import InputError, MiscompileError


def main() -> None:
    gc.set_threshold(200_000)  # loading libraries makes many objects and no garbage: sweeping them slows every start
    atexit.register(gc.freeze)  # and so does sweeping them at exit
    try:
        if sys.stdout is None:
            sys.stdout = open(os.devnull)  # noqa: PTH123, SIM115 (it was closed, so every write is to fail)
        try:
            with reporting():
                app(prog_name="nearkin")
        finally:
            sys.stdout.flush()
    except InputError as error:
        say(f"Error: {error}")
        sys.exit(2)
    except MiscompileError as error:
        say(f"Error: {error}")
        sys.exit(1)
    except MemoryError:
        say("Error: there is not enough memory for this table. Use fewer rows or columns.")
        sys.exit(1)
    except OSError as error:  # the errors of named files have become InputError, so this is standard output's
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains as it flushes at exit
        if not isinstance(error, BrokenPipeError):
            say(f"Error: cannot write the results: {error.strerror or 'standard output is closed'}.")
            sys.exit(2)
