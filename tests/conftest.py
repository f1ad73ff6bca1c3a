import os

import pytest


@pytest.fixture(autouse=True)
def private_environment(monkeypatch, tmp_path_factory):
    """No test sees the user's keys or settings, or touches their runs."""
    for name in os.environ:
        if name.startswith(("ANTHROPIC_", "OPENAI_", "TAVILY_", "TEMPORAL_", "LAMPI_")) and "_TEST_" not in name:
            monkeypatch.delenv(name)
    monkeypatch.setenv("LAMPI_HOME", str(tmp_path_factory.mktemp("home")))
