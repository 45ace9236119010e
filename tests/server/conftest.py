import contextlib
import os
import re
import signal
import subprocess
import sys
import threading

import pytest


@pytest.fixture(scope="session")
def serving():
    """Runs the command on a free port, and gives the link that it prints."""

    @contextlib.contextmanager
    def serving(*arguments, **environment):
        command = [sys.executable, "-m", "nearkin", "serve", *map(str, arguments), "--port", "0"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=os.environ | environment) as server:
            try:
                link = next(found[1] for line in server.stderr if (found := re.match(r"Open (\S+)", line)))
                later = []
                (reader := threading.Thread(target=lambda: later.extend(server.stderr))).start()
                yield link
            finally:
                server.send_signal(signal.SIGINT)
            reader.join()
        assert "Traceback" not in "".join(later)

    return serving
