import os
import re
import signal
from contextlib import ExitStack

import pytest

from calculus import library
from tests.servers.provider import FakeProvider


def pytest_configure():
    """A background job starts with Ctrl-C ignored, and its children would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def private_environment(monkeypatch, tmp_path_factory):
    """No test sees the user's keys or settings, or touches their runs."""
    for name in os.environ:
        if name.startswith(("ANTHROPIC_", "OPENAI_", "TAVILY_", "TEMPORAL_", "LAMPI_")) and "_TEST_" not in name:
            monkeypatch.delenv(name)
    monkeypatch.setenv("LAMPI_HOME", str(tmp_path_factory.mktemp("home")))


@pytest.fixture
def serve(monkeypatch):
    """Starts a provider with a script, and sends this process and its children there."""
    with ExitStack() as stack:

        def start(script=()):
            server = stack.enter_context(FakeProvider(script))
            for name, value in server.environment.items():
                monkeypatch.setenv(name, value)
            return server

        yield start


@pytest.fixture
def reword(monkeypatch):
    """Gives a function that changes every prompt of the library that says "You"."""
    from lampi.teams import steps

    read = library.read_modules

    def forget():
        library.standard.cache_clear()
        steps._loaded.cache_clear()

    def reworded(folder):
        return {name: re.sub(r"\bYou\b", "Thou", text) for name, text in read(folder).items()}

    def reword():
        monkeypatch.setattr(library, "read_modules", reworded)
        forget()

    yield reword
    forget()
