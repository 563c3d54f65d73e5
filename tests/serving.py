"""Running the page in a process of its own."""

import os
import re
import socket
import subprocess
from contextlib import contextmanager


@contextmanager
def served(command, cwd=None, **variables):
    """Yields the page's address once it answers."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    environment = os.environ | {"GRADIO_SERVER_PORT": str(port), "PYTHONUNBUFFERED": "1"} | variables
    with subprocess.Popen(command, cwd=cwd, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            address = next(filter(None, (re.search(r"http://127\S+", line) for line in process.stdout)), None)
            assert address, "the page did not start"
            yield address[0]
        finally:
            process.kill()
