"""llama.cpp on loopback, with the model that .ci/model sets up. For tests marked `model`."""

import os
import socket
import subprocess
import time
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path

FOLDER = Path(os.environ.get("LAMPI_MODEL_DIR") or Path(__file__).parents[2] / ".cache/model")


@contextmanager
def llama_server():
    """Gives the URL for `model="anthropic:local"`. Add `/v1` for `model="openai:local"`."""
    assert (FOLDER / "model.gguf").exists(), "run .ci/model first"
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [FOLDER / "llama/bin/llama-server", "--model", FOLDER / "model.gguf", "--host", "127.0.0.1"]
    command += ["--port", str(port), "--ctx-size", "8192", "--parallel", "2", "--temp", "0", "--poll", "0"]
    command += ["--threads", os.environ.get("LAMPI_TEST_THREADS", "2")]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            deadline = time.monotonic() + 120
            while not _healthy(port):
                assert server.poll() is None and time.monotonic() < deadline, "llama-server did not start"
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()


def _healthy(port):
    connection = HTTPConnection("127.0.0.1", port, timeout=5)
    try:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    except OSError:
        return False
    finally:
        connection.close()
