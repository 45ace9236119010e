"""Runs code in a process of its own."""

import os
import subprocess
import sys
import textwrap


def start(code, **environment):
    settings = os.environ | {name: str(value) for name, value in environment.items()}
    return subprocess.Popen(
        [sys.executable, "-c", textwrap.dedent(code)], env=settings, stdout=subprocess.PIPE, text=True
    )


def finish(process):
    """What it printed. A process that hangs is ended, and fails the test."""
    try:
        output = process.communicate(timeout=240)[0]
    finally:
        process.kill()
    assert process.returncode == 0
    return output.strip()


def run(code, **environment):
    return finish(start(code, **environment))
