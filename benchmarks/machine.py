"""What a benchmark needs to know about the machine and its own process."""

import platform
import re
import subprocess
import sys
from pathlib import Path

from threadpoolctl import threadpool_info

from benchmarks.contenders import CORES


def hardware():
    info = Path("/proc/cpuinfo")
    text = info.read_text() if info.exists() else ""
    name, family = (re.search(rf"^{field}\s*: (.*)", text, re.MULTILINE) for field in ("model name", "cpu family"))
    cpu = f"{name[1]} (family {family[1]})" if name and family else platform.processor()
    return f"{CORES} cores of {cpu}, {platform.system()}, Python {platform.python_version()}"


def blas_kernels():
    return sorted({pool["architecture"] for pool in threadpool_info() if pool.get("architecture")})


def memory(field):
    """VmRSS or VmHWM in bytes. Only Linux tells."""
    status = Path("/proc/self/status")
    return int(re.search(rf"{field}:\s*(\d+)", status.read_text())[1]) * 1024 if status.exists() else 0


def forget_peak():
    if (control := Path("/proc/self/clear_refs")).exists():
        control.write_text("5")


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def publish(page, name, text):
    """Replace what stands between the page's two `<!-- name -->` marks."""
    mark = f"<!-- {name} -->"
    before, _, after = page.read_text().split(mark)
    page.write_text(f"{before}{mark}\n{text}\n{mark}{after}")


def timed(command, **keywords):
    """The seconds and peak megabytes of a process.

    A small launcher stands between, as a child inherits its parent's peak.
    """
    launcher = (
        "import os, subprocess, sys, time; start = time.perf_counter();"
        "child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL); _, status, usage = os.wait4(child.pid, 0);"
        "print(time.perf_counter() - start, usage.ru_maxrss); sys.exit(status > 0)"
    )
    done = subprocess.run(
        [sys.executable, "-c", launcher, *map(str, command)], capture_output=True, text=True, **keywords
    )
    if done.returncode:
        raise RuntimeError(done.stderr)
    seconds, peak = map(float, done.stdout.split())
    return seconds, peak / (1e6 if sys.platform == "darwin" else 1e3)


def finish(name, text):
    """Print the results, and with `--docs FOLDER` write them into its benchmarks.md."""
    print(text)
    if "--docs" in sys.argv:
        publish(Path(sys.argv[sys.argv.index("--docs") + 1], "benchmarks.md"), name, text)
