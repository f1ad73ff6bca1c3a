import json
import os
import subprocess
import sys

import pytest
from click.testing import CliRunner

from lampi.cli import main


@pytest.fixture(autouse=True)
def home(private_environment, tmp_path, monkeypatch):
    """Each test has its own folder and journal."""
    monkeypatch.setenv("LAMPI_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.chdir(tmp_path)
    return tmp_path / "home"


@pytest.fixture(params=["claude-sonnet-5-6", "gpt-5.4-mini"])
def model(request):
    """A priced model on each route."""
    return request.param


@pytest.fixture(
    params=[
        "claude-sonnet-5-6",
        "gpt-5.4-mini",
        "openai-responses:gpt-5.5",
        "azure:gpt-5.5",
        "gemini:gemini-3.5-flash",
        "vertex:gemini-3.5-flash",
        "bedrock:us.anthropic.claude-sonnet-5-6",
        "mistral:mistral-medium-latest",
        "deepseek:deepseek-v4-pro",
        "xai:grok-4.3",
        "openrouter:anthropic/claude-sonnet-5.5",
        "groq:openai/gpt-oss-120b",
        "together:openai/gpt-oss-120b",
        "fireworks:accounts/fireworks/models/gpt-oss-120b",
        "ollama:qwen3:8b",
        "vllm:Qwen/Qwen3-8B",
    ]
)
def any_model(request):
    """A model of each provider."""
    return request.param


@pytest.fixture
def cli():
    """The command line, in this process. With --json, the result has the `report`."""

    def invoke(*arguments, input=None):
        result = CliRunner().invoke(main, [str(argument) for argument in arguments], input, catch_exceptions=False)
        result.report = json.loads(result.stdout) if "--json" in arguments else None
        return result

    return invoke


@pytest.fixture
def spawn():
    """The command line, in a process of its own."""
    children = []

    def start(*arguments, **environment):
        command = [sys.executable, "-P", "-m", "lampi", *arguments]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        children.append(subprocess.Popen(command, env={**os.environ, **environment}, encoding="utf-8", **pipes))
        return children[-1]

    yield start
    for child in children:
        child.kill()
        child.communicate()


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        return path

    return write


@pytest.fixture
def no_pauses(monkeypatch):
    """Retries do not wait. Gives the pauses that they would have made."""
    from runtime.policy.models import ModelPolicy

    pauses, real = [], ModelPolicy._pause
    monkeypatch.setattr(ModelPolicy, "_pause", lambda *arguments: pauses.append(real(*arguments)) or 0)
    return pauses
