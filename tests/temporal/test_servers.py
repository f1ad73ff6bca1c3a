"""Whole MCP servers on a worker."""

import json
import subprocess
import sys

import pytest

import lampi
from runtime import keys
from tests.servers.provider import Say
from tests.temporal import support

pytestmark = pytest.mark.temporal
TOKEN = "tok-4f9a1c77e2b04d58"
DESK = f'mcp: {json.dumps([sys.executable, str(support.ROOT / "tests/servers/desk.py")])}, env: ["DESK_TOKEN"]'


def clerk(settings):
    return f'agent clerk {{ servers: [{{{settings}}}] }}\nlet main = clerk (Lam("first", "First.") "go")'


@pytest.fixture
def desk(serve_here, write, monkeypatch):
    monkeypatch.setenv("DESK_TOKEN", TOKEN)
    monkeypatch.setattr(keys, "_protected", set())
    declared = f"""agent reader {{ servers: [{{{DESK}, only: ["variable", "gone"], readonly: true}}] }}
        agent payer {{ servers: [{{{DESK}, only: ["pay", "pay_and_die", "report"], approval: ["pay"]}}] }}
        let main = ()"""
    return serve_here(programs=[write("tools.lampi", declared)])


def test_a_run_uses_the_workers_server_and_replays_without_it(desk, provider, tmp_path):
    wanted = [("variable", {"name": "DESK_TOKEN"}), ("pay_and_die", {"to": "a"}), ("report", {}), ("pay", {"to": "b"})]
    provider.script = ["go", Say(uses=wanted), "Paid."]
    stopped = desk.run(clerk(f'{DESK}, only: {json.dumps([name for name, _ in wanted])}, approval: ["pay"]'))
    assert [asked.tool for asked in stopped.pending] == ["pay"]
    assert desk.resume(stopped.run, approve=True).value == lampi.replay(stopped.run).value == "Paid."
    sent = json.dumps(provider.requests[2].body)
    assert TOKEN in sent and "may have taken effect" in sent and '"type": "image"' in sent
    assert (tmp_path / "done").read_text().splitlines() == ["start", "pay a", "start", "pay b 100 None"]
    show = [support.TEMPORAL, "workflow", "show", "--address", desk.address, "-w", stopped.run, "-o", "json"]
    assert TOKEN not in subprocess.run(show, capture_output=True, text=True, check=True).stdout
    assert support.executions(desk, stopped.run)


def test_a_program_gets_no_more_of_a_server_than_the_worker_declares(desk, provider):
    for settings, complaint in [
        (f'{DESK}, only: ["gone"]', "has no tool `gone`"),
        (f'{DESK}, only: ["pay"]', "only with `approval: true`"),
        (f'{DESK}, only: ["pay"], prefix: "variable"', "only with `approval: true`"),
        (f'{DESK}, only: ["report"], readonly: true', "calls `report` readonly"),
        (f'{DESK}, only: ["report"]}}, {{{DESK}, only: ["report"]', "two tools named `report`"),
        (f"{DESK}, approval: true", "was not started with"),
        (DESK.replace('"DESK_TOKEN"', '"DESK_TOKEN", "ANTHROPIC_API_KEY"'), "was not started with"),
    ]:
        result = desk.run(clerk(settings))
        assert result.status == "rejected" and complaint in result.error.message and result.error.span
    assert not provider.requests
