"""Whole MCP servers for an agent. A server on the SDK takes a second to start, so `OLD` serves where any would do."""

import asyncio
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

import lampi
from cek.requests import Answer
from runtime import keys
from runtime.models.calls import Reply
from runtime.models.sizes import size_of
from tests.servers.provider import Say

ROOT = Path(__file__).parents[2]
COMMAND = [sys.executable, str(ROOT / "tests/servers/desk.py")]
DESK = f"mcp: {json.dumps(COMMAND)}"
OLD_COMMAND = [sys.executable, "-S", str(ROOT / "tests/servers/old_mcp.py")]
OLD = f"mcp: {json.dumps(OLD_COMMAND)}"
ABSENT = 'mcp: ["no-such-command"]'
TOKEN = "tok-4f9a1c77e2b04d58"


@pytest.fixture(autouse=True)
def token(monkeypatch):
    monkeypatch.setenv("DESK_TOKEN", TOKEN)
    monkeypatch.setattr(keys, "_protected", set())


def clerk(settings, more=""):
    return f'agent clerk {{ system: "Serve.", servers: [{{{settings}}}]{more} }}\nlet main = clerk "go"'


def done():
    return Path("done").read_text().splitlines() if Path("done").exists() else []


def uses(tool, **arguments):
    return {"$tool": tool, "arguments": arguments}


def test_an_agent_gets_the_servers_own_tools_and_a_replay_needs_no_server(serve, model, cli):
    provider = serve([Say(uses=[("pay", {"to": "é 語", "tags": None}), ("pay", {"cents": "x"}), ("pai", {})]), "Paid."])
    result = lampi.run(clerk(f'{DESK}, only: ["pay", "process"]'), model=model)
    assert result.value == "Paid."
    pay, process = provider.requests[0].tools
    assert (pay["name"], process["name"], process["description"]) == ("pay", "process", "The server's process.")
    schema = pay.get("input_schema") or pay["parameters"]
    assert schema["required"] == ["to"] and schema["properties"]["cents"]["type"] == "integer"
    said = str(provider.requests[1].turns)
    assert "paid é 語" in said and "Field required" in said and "there is no tool `pai`; there are pay, process" in said
    assert cli("replay", result.run, "--json").report["value"] == "Paid."
    assert cli("trace", result.run, "--html", "page.html").exit_code == 0
    assert done() == ["start", "pay é 語 100 None"]


def test_an_old_server_with_many_tools_gets_arguments_unchanged():
    def model(call):
        if len(call.messages) > 1:
            return json.dumps([len(call.tools), *[said["text"] for said in call.messages[2:]]])
        return Reply(uses=[{"id": text, "name": "echo.119", "arguments": text} for text in (exact, *unsendable)])

    exact = '{"a": null, "b": [], "c": {}, "d e": [1, "x", {"f": 0.5}], "g": 123456789012345678901234567890}'
    unsendable = '{"a": NaN}', '{"a": "\\ud800"}', "[1]"
    source = clerk(OLD)
    first = lampi.run(source, model=model)
    count, echoed, *refusals = json.loads(first.value)
    assert (count, echoed) == (126, exact)
    assert ["ValueError" in refusals[0], "surrogates" in refusals[1], "an object" in refusals[2]] == [True] * 3
    fork = lampi.run(source + ' ++ "!"', model=model, fork=first.run)
    assert (fork.value, fork.cost.calls) == (first.value + "!", 0)


@pytest.mark.parametrize(
    ("declared", "complaint"),
    [
        (f'agent b {{ servers: [{{{OLD}, approval: ["pai"]}}] }}', "did you mean `pay`?"),
        (f'let s = {{{OLD}, only: ["x"]}}\nlet all = [s]\nagent b {{ servers: all }}', "has no tool `x`"),
        (f'tool b : Text -> Text {{ {OLD}, name: "pai" }}', "did you mean `pay`?"),
        (f"agent b {{ servers: [{{{OLD}, max_bytes: 500}}] }}", "its `max_bytes` is 500"),
        (f'agent b {{ servers: [{{{OLD}, env: ["NOT_SET"]}}] }}', "NOT_SET, which is not set"),
        (f"agent b {{ servers: [{{{ABSENT}}}] }}", "not found"),
        (f'agent b {{ servers: [{{{OLD}}}, {{{OLD}, only: ["pay"]}}] }}', "`b` has two tools named `pay`"),
        (
            'tool t : Text -> Text { run: trim, name: "my_pay" }\n'
            f'agent b {{ tools: [t], servers: [{{{OLD}, prefix: "my_"}}] }}',
            "`b` has two tools named `my_pay`",
        ),
    ],
)
def test_a_mistake_is_found_before_any_model_is_paid(serve, cli, declared, complaint):
    provider = serve()
    Path("p.lampi").write_text(f'agent a {{ system: "A." }}\n{declared}\nlet main = b (a "x")')
    refused = cli("run", "p.lampi")
    assert refused.exit_code == 2 and complaint in refused.stderr and "p.lampi:" in refused.stderr
    assert not provider.requests


def test_an_async_run_and_its_resume_are_refused_as_early(serve):
    provider = serve()
    source = clerk(f'{OLD}, only: ["pai"]').replace('clerk "go"', 'clerk (Lam("a", "A.") "x")')
    assert asyncio.run(lampi.arun(source)).status == "rejected"
    assert lampi.resume().status == "rejected" and not provider.requests


def test_namesakes_in_a_python_team_are_found_as_early(serve):
    provider = serve()
    payers = [lampi.Lam(name, servers=[{"mcp": OLD_COMMAND}] * count) for name, count in (("a", 1), ("b", 2))]
    assert "`b` has two tools named `pay`" in (payers[0] >> payers[1]).run("x").error.message
    assert not provider.requests


def test_a_stream_can_be_left_while_a_server_does_not_start():
    async def leave():
        events = lampi.stream(clerk(f"mcp: {json.dumps([*OLD_COMMAND, 'mute'])}"), model=lambda call: "")
        reader = asyncio.ensure_future(anext(events))
        while not done():
            await asyncio.sleep(0.01)
        reader.cancel()
        await events.aclose()
        assert len(asyncio.all_tasks()) == 2  # this one, and the one that waits for it
        return events.run

    assert lampi.replay(asyncio.run(asyncio.wait_for(leave(), 60))).error.kind == "interrupted"


def test_a_run_can_be_terminated_while_a_server_does_not_start(spawn, write):
    child = spawn("run", write("p.lampi", clerk(f"mcp: {json.dumps([*OLD_COMMAND, 'mute'])}")), "--simulate")
    while not done() and child.poll() is None:
        time.sleep(0.01)
    child.terminate()
    assert child.wait(60) == 3


def test_a_name_that_hides_a_constant_starts_no_server():
    source = f"""let s = {{{ABSENT}}}
        let make s = agent a {{ servers: s }}
        let main = make [] "x" """
    assert lampi.run(source, simulate=True).value == "a(x)"


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        (f"{ABSENT}, aproval: true", "did you mean `approval`?"),
        ('only: ["a"]', "exactly one of `mcp` and `url`"),
        ("mcp: []", "is a command"),
        (f'{ABSENT}, readonly: "a"', "a list of tools' names"),
        (f'{ABSENT}, env: ["A=b"]', "not their values"),
        (f'{ABSENT}, headers: {{A: "b"}}', "has a `url`"),
        ('url: "localhost/mcp"', "starts with http"),
        ('url: "http://me:word@localhost/mcp"', "holds no password"),
        ('url: "http://localhost/mcp", headers: {"X-Api-Key": "abc"}', "would be recorded"),
        ('url: "http://localhost/mcp", headers: {Price: "$5"}', "write `$$`"),
        ('url: "http://localhost/mcp", env: ["TOKEN"]', "nothing sends `TOKEN`"),
    ],
)
def test_wrong_settings_are_refused_whether_written_or_computed(settings, complaint):
    with pytest.raises(lampi.LampiError) as refusal:
        lampi.check(clerk(settings))
    assert complaint in refusal.value.diagnostic.render()
    computed = lampi.run(f'let main = (\\s. agent a {{ servers: [s] }}) {{{settings}}} "x"', simulate=True)
    assert computed.error.kind == "config" and complaint in computed.error.render()


def test_a_python_tool_takes_no_env():
    with pytest.raises(lampi.LampiError, match="`env` is for a tool of an MCP server"):
        lampi.check('tool t : Text -> Text { python: "m:f", env: ["A"] }\nlet main = t "x"')


def test_two_servers_with_the_same_tool_need_a_prefix():
    both = f'{OLD}, only: ["pay"]}}, {{{OLD}, only: ["pay"]'
    computed = f'let main = (\\s. agent a {{ servers: s }}) [{{{both}}}] "x"'
    assert "two tools named `pay`" in lampi.run(computed, simulate=True).error.message
    answers = {"clerk": [uses("eu_pay", to="x"), "ok"]}
    assert lampi.run(clerk(both + ', prefix: "eu_"'), simulate=True, real_tools=True, answers=answers).value == "ok"
    assert done() == ["start", "start", "pay x"]


def test_a_server_sees_only_the_named_variables_and_they_are_masked(serve, home, monkeypatch, cli, capfd):
    monkeypatch.setenv("OTHER_TOKEN", "other")
    serve([Say(uses=[("variable", {"name": "DESK_TOKEN"}), ("variable", {"name": "OTHER_TOKEN"})])])
    source = clerk(f'{DESK}, env: ["DESK_TOKEN"]').replace('clerk "go"', '(clerk "go", variable "DESK_TOKEN")')
    Path("p.lampi").write_text(f'tool variable : Text -> Text {{ {DESK}, env: ["DESK_TOKEN"] }}\n{source}')
    shown = cli("run", "p.lampi").stderr + capfd.readouterr().err
    assert "unset" in shown and "asked for [key]" in shown and TOKEN not in shown
    keys._protected.clear()  # as in a new process
    shown = cli("replay", "last").stderr + cli("trace", "last", "--html", "page.html").output
    assert TOKEN not in shown + Path("page.html").read_text()
    assert not any(TOKEN.encode() in file.read_bytes() for file in home.rglob("*") if file.is_file())


def test_resources_and_images_arrive(serve):
    provider = serve([Say(uses=[("report", {})]), "Red."])
    source = f"""tool text : () -> Text {{ {DESK}, name: "report" }}
        tool files : () -> [File] {{ {DESK}, name: "report" }}
        tool pay : Text -> () {{ {DESK} }}
        {clerk(DESK).replace('clerk "go"', '(clerk "go", text (), files (), pay "x")')}"""
    _, text, files, nothing = lampi.run(source).value
    assert text.startswith("fetched\nTHE BODY\n") and "memo://more" in text and "left out: audio.wav" in text
    assert [(file.name, file.media_type) for file in files] == [("image.png", "image/png"), ("table.csv", "text/plain")]
    sent = json.dumps(provider.requests[1].body)
    assert "THE BODY" in sent and '"type": "image"' in sent and "a,b" in sent and nothing is None


def test_a_server_that_dies_is_started_again_and_no_change_is_repeated(serve):
    provider = serve([Say(uses=[("pay_and_die", {"to": "a"}), ("pay", {"to": "b"})]), Say(uses=[("die_once", {})])])
    assert lampi.run(clerk(f'{DESK}, readonly: ["die_once"]')).status == "ok"
    assert "It may have taken effect" in str(provider.requests[1].turns) and provider.requests[2].text == "alive"
    assert done() == ["start", "pay a", "start", "pay b 100 None", "start"]


def test_a_death_between_calls_costs_no_call():
    source = f"""tool process : () -> Int {{ {OLD} }}
        tool kill : Int -> () {{ python: "kill" }}
        tool pay : {{to: Text}} -> Text {{ {OLD} }}
        let main = kill (process ()); pay {{to: "a"}}"""
    assert lampi.run(source, tools={"kill": lambda id: os.kill(id, signal.SIGKILL)}).value == "paid a"
    assert done() == ["start", "start", "pay a"]


@pytest.fixture
def impatient(monkeypatch):
    """A server's ten minutes for a call are over once it hangs, and not before."""
    from mcp import Client

    call_tool, list_tools = Client.call_tool, Client.list_tools

    def hurried(method):
        async def send(client, *arguments, **options):
            is_hung = done()[-1] == "hang" or "hang" in arguments[:1]
            client.session._session_read_timeout_seconds = 1 if is_hung else 600
            return await method(client, *arguments, **options)

        return send

    monkeypatch.setattr(Client, "call_tool", hurried(call_tool))
    monkeypatch.setattr(Client, "list_tools", hurried(list_tools))


def test_a_server_that_hangs_is_replaced_and_no_change_is_repeated(impatient):
    source = f"""tool hang : () -> Text {{ {OLD} }}
        tool pay : {{to: Text}} -> Text {{ {OLD} }}
        let main = (try hang () catch err -> err.message, pay {{to: "a"}})"""
    problem, paid = lampi.run(source).value
    assert "timed out" in problem and "may have taken effect" in problem and paid == "paid a"
    assert done() == ["start", "hang", "start", "pay a"]


def test_it_is_replaced_even_if_a_timeout_cuts_off_every_call(impatient):
    source = f"""tool hang : () -> Int {{ {OLD}, readonly: true }}
        tool process : () -> Int {{ {OLD}, readonly: true }}
        let briefly f = try timeout 0.5 f catch err -> 0
        let main = briefly hang; at_most 60 (\\again _. if briefly process == 0 then again () else "back") ()"""
    assert lampi.run(source).value == "back" and done() == ["start", "hang", "start"]


@pytest.mark.parametrize("start", [lampi.run, lambda source: asyncio.run(lampi.arun(source))])
def test_a_change_that_timed_out_is_not_killed_halfway(start, monkeypatch):
    monkeypatch.setattr("mcp.client.stdio.PROCESS_TERMINATION_TIMEOUT", 0)
    source = f'tool move : () -> () {{ {OLD} }}\nlet main = try (timeout 0.3 move; "") catch err -> err.kind'
    assert start(source).value == "timeout"
    assert done().count("debit") == done().count("credit")


def test_the_last_result_is_saved_before_the_wait_for_such_a_change(monkeypatch):
    saved = []

    async def let_changes_finish(*_):
        saved.extend(record.completion for record in lampi.recording().history.dones)

    monkeypatch.setattr("mcp.client.stdio.PROCESS_TERMINATION_TIMEOUT", 0)
    monkeypatch.setattr("runtime.tools.mcp.servers.Servers.let_changes_finish", let_changes_finish)
    tools = f'tool hang : () -> () {{ {OLD} }}\ntool pay : Int -> Int {{ python: "pay" }}\n'
    assert lampi.run(tools + "let main = (try timeout 0.5 hang catch _ -> ()); pay 7", tools={"pay": abs}).ok
    assert Answer(7) in saved


def test_the_words_of_a_servers_error_reach_the_program_and_no_span(spans, monkeypatch):
    from mcp.shared import _otel
    from opentelemetry import trace

    monkeypatch.setattr(_otel, "_tracer", trace.get_tracer("mcp"))  # it keeps the first provider that it has met
    source = f"""tool refuse : {{name: Text}} -> Text {{ {OLD}, env: ["DESK_TOKEN"] }}
        let main = refuse {{name: "DESK_TOKEN"}}"""
    assert "DESK_TOKEN is [key]" in lampi.run(source).error.message
    exported = "".join(span.to_json() for span in spans())
    assert "tools/call refuse" in exported and TOKEN not in exported and "DESK_TOKEN" not in exported


def test_approval_and_resume(serve):
    provider = serve([Say(uses=[("process", {}), ("pay", {"to": "a"})]), "Paid."])
    stopped = lampi.run(clerk(f'{OLD}, approval: ["pay"]'))
    assert [(asked.tool, asked.argument) for asked in stopped.pending] == [("pay", {"to": "a"})]
    assert lampi.resume(stopped.run, approve=lambda _: True).value == "Paid."
    assert done() == ["start", "start", "pay a"] and len(provider.requests) == 2


def test_a_guardrail_holds_back_a_change_and_not_a_look():
    looked = asyncio.Event()

    async def model(call):
        if call.agent == "guard":
            await looked.wait()
            return False
        if len(call.messages) > 1:
            looked.set()
            return "seen"
        return Reply(uses=[{"id": "1", "name": call.tools[0]["name"], "arguments": '{"to": "a"}'}])

    source = f"""agent guard -> Bool {{ system: "Guard." }}
        agent payer {{ servers: [{{{OLD}, only: ["pay"]}}] }}
        agent reader {{ servers: [{{{OLD}, only: ["process"], readonly: true}}] }}
        let main = assert (guard "x"); let seen = reader "x" in (seen, payer "x")"""
    result = asyncio.run(asyncio.wait_for(lampi.arun(source, model=model), 60))
    assert result.status == "failed" and done() == ["start"]


def test_a_simulation_changes_nothing_whatever_the_server_says_of_a_tool():
    events = []
    answers = {"clerk": [uses("pay", to="a"), uses("variable", name="NOT_SET"), "ok"]}
    result = lampi.run(clerk(f'{DESK}, readonly: ["variable"]'), simulate=True, answers=answers, on_event=events.append)
    assert result.value == "ok" and done() == ["start"] and "`pay` was simulated" in str(result.notes)
    assert any(event.name == "variable" and "unset" in event.text for event in events)


def test_the_bound_covers_the_most_that_a_server_may_declare():
    calls = []
    source = clerk(f"{DESK}, max_bytes: 3000", ", max_tool_calls: 0")
    lampi.run(source, model=lambda call: calls.append(call) or "ok")
    assert len(calls[0].tools) == 7 and 2500 < size_of(calls[0]) <= lampi.check(source).cost.input_tokens < 5000
    bounds = [lampi.check(clerk(ABSENT + more)).cost.input_tokens for more in ("", ", max_bytes: 200 * 1000")]
    assert bounds[1] - bounds[0] == 9 * 100_000
    either = f'let main x = (agent a {{ servers: if x == "" then [] else [{{{ABSENT}}}, {{{ABSENT}}}] }}) x'
    assert lampi.check(either).cost.input_tokens > 9 * 200_000
    given = lampi.check('let main server = (agent a { servers: [server] }) "x"')  # it may state any limit
    assert given.cost.input_tokens == 9 * 1_000_000


@pytest.mark.parametrize(
    ("more", "confluent"),
    [
        ("", False),
        (", readonly: true", True),
        (', readonly: ["a"]', False),
        (', readonly: ["a", "b"], only: ["a"]', True),
        (', readonly: ["a"], only: ["a", "b"]', False),
        (f', readonly: ["a"], only: ["a"]}}, {{{ABSENT}, readonly: ["b"], only: ["b"]', True),
        (f", readonly: true}}, {{{ABSENT}", False),
    ],
)
def test_a_tool_changes_the_world_unless_the_program_says_otherwise(more, confluent):
    report = lampi.check(clerk(ABSENT + more).replace('clerk "go"', '(clerk "a" | clerk "b")'))
    assert report.confluent == confluent and report.effects == ("llm", "tool clerk")


def test_an_annotation_names_the_servers_by_their_agent():
    source = f'agent a {{ servers: [{{{ABSENT}}}] }}\nlet f : Text -> Text ! {{llm, tool a}} = a\nlet main = f "x"'
    assert lampi.check(source).effects == ("llm", "tool a")
    with pytest.raises(lampi.LampiError, match="tool a"):
        lampi.check(source.replace(", tool a", ""))


def test_verify_starts_no_server():
    source = clerk(f'{ABSENT}, approval: ["a"]')
    assert lampi.verify(source).verdict == "confluent"
    shown = source.replace('clerk "go"', 'assert (length (converse clerk [user_says "x"]).messages == 1)')
    assert lampi.verify(shown).verdict == "failure"


def test_python_and_yaml(serve):
    provider = serve([Say(uses=[("d_process", {})]), "a", Say(uses=[("variable", {"name": "DESK_TOKEN"})]), "b"])
    server = lampi.Server(mcp=[sys.executable, Path(OLD_COMMAND[-1])], only=["process"], prefix="d_")
    assert lampi.Lam("a", "A.", servers=[server])("go") == "a" and provider.requests[1].text.isdigit()
    Path("team.yml").write_text(f"servers: [{{{OLD}, env: DESK_TOKEN, readonly: true, maxBytes: 90000}}]")
    assert lampi.run(Path("team.yml"), "go").value == "b" and provider.requests[3].text == TOKEN
    assert lampi.Tool("variable", mcp=COMMAND, env=["DESK_TOKEN"])("DESK_TOKEN") == TOKEN
    with pytest.raises(lampi.LampiError, match="would be recorded"):
        lampi.Lam("a", servers=[{"url": "http://localhost/mcp", "headers": {"Authorization": f"Bearer {TOKEN}"}}])


@pytest.fixture
def remote():
    """Its URL, and a function that starts it again."""
    with closing(socket.create_server(("127.0.0.1", 0))) as free:
        port = free.getsockname()[1]

    def restart():
        stack.close()
        process = stack.enter_context(subprocess.Popen([*COMMAND, str(port)], env={"DESK_TOKEN": TOKEN}))
        stack.callback(process.kill)
        while process.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    return
            time.sleep(0.05)

    with ExitStack() as stack:
        restart()
        yield f"http://127.0.0.1:{port}/mcp", restart


def test_a_server_over_http(serve, remote, monkeypatch):
    url, restart = remote
    address = f'url: "{url}", headers: {{Authorization: "Bearer $DESK_TOKEN", "X-Region": "eu"}}'
    provider = serve([Say(uses=[("header", {"name": "X-Region"}), ("restart", {}), ("pay", {"to": "a"})])])
    source = 'tool restart : () -> () { python: "restart" }\n' + clerk(address, ", tools: [restart]")
    assert lampi.run(source, tools={"restart": restart}).status == "ok"
    assert "eu" in str(provider.requests[1].turns[2:]) and done() == ["start", "start", "pay a 100 None"]
    events = []
    source = f'tool header : Text -> Text {{ {address} }}\nlet main = header "Authorization"'
    assert lampi.run(source, on_event=events.append).value == f"Bearer {TOKEN}"
    assert "Bearer [key]" in str(events) and TOKEN not in str(events)
    lost = lampi.run(f'tool pay_and_die : Text -> Text {{ {address} }}\nlet main = pay_and_die "b"')
    assert "may have taken effect" in lost.error.message and done().count("pay b") == 1
    assert "cannot be reached" in lampi.run(source).error.message
    restart()
    monkeypatch.setenv("DESK_TOKEN", "tok-another-0123456789")
    assert "HTTP 401" in lampi.run(source).error.message


def test_the_time_and_git_servers_from_pypi(serve):
    for command in ("init -q", "config user.name T", "config user.email t@example.com", "commit --allow-empty -qm 1"):
        subprocess.run(["git", *command.split()], check=True)
    Path("a.txt").write_text("a")
    here, python = {"repo_path": os.getcwd()}, json.dumps(sys.executable)
    noon = {"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"}
    commit = [("git_add", {**here, "files": ["a.txt"]}), ("git_commit", {**here, "message": "é"})]
    provider = serve([Say(uses=[("convert_time", noon), *commit]), "Done."])
    clock, git = (f'mcp: [{python}, "-m", "mcp_server_{name}"]' for name in ("time", "git"))
    assert lampi.run(clerk(f"{clock}, readonly: true}}, {{{git}")).value == "Done."
    assert {"get_current_time", "git_status", "git_log"} <= {tool["name"] for tool in provider.requests[0].tools}
    assert "T21:00:00+09:00" in str(provider.requests[1].turns)
    assert subprocess.check_output(["git", "show", "--name-only", "--format=%s"], text=True).split() == ["é", "a.txt"]


def test_the_coding_example(monkeypatch):
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    program = Path(shutil.copytree(ROOT / "examples/coding", "coding"), "agent.lampi")
    rules = ["year % 4 == 0 and year % 100 > 0", "year % 4 == 0 and (year % 100 > 0 or year % 400 == 0)"]
    wrong, right = (uses("write_file", path="years.py", text=f"def is_leap(year): return {rule}") for rule in rules)
    answers = {"coder": [uses("list_files"), uses("read_file", path="years.py"), wrong, "Done.", right, "Now done."]}
    asked = []
    options = {"simulate": True, "real_tools": True, "approve": lambda question: not asked.append(question.tool)}
    result = lampi.run(program, "Make the tests pass.", answers=answers, **options)
    assert (result.value, asked) == ("Now done.", ["write_file"] * 2)
    assert result.cost.calls <= lampi.check(program).cost.calls


def test_a_batch_hands_on_only_a_server_that_was_not_changed_or_cut_off():
    source = f"""
    tool process : () -> Int {{ {OLD}, readonly: true }}
    tool hang : () -> Text {{ {OLD}, readonly: true }}
    tool pay : {{to: Text}} -> Text {{ {OLD} }}
    let main job =
      let server = process () in
      (case job of "pay" -> pay {{to: "Ada"}}, "hang" -> try timeout 0.05 hang catch _ -> "", _ -> "" end);
      server
    """
    jobs = ["read", "pay", "read", "hang", "read", "read"]
    first, paid, third, hung, fifth, last = [result.value for result in lampi.batch(source, jobs, max_in_flight=1)]
    assert first == paid != third == hung != fifth == last
    with pytest.raises(ProcessLookupError):
        os.kill(last, 0)


def test_the_agents_of_a_batch_start_as_many_servers_as_there_are_runs_at_once():
    source = f"agent clerk {{ servers: [{{{OLD}, readonly: true}}] }}\nlet main job = clerk job"
    results = lampi.batch(source, ["go"] * 6, max_in_flight=2, simulate=True, answers={"clerk": [uses("process")]})
    assert all(result.ok for result in results)
    assert done() == ["start", "start"]


def test_a_server_that_starts_after_a_step_is_not_handed_on():
    """It may have loaded what that step made, which the next input makes anew under the same name."""
    source = f"""
    tool build : Text -> Text {{ python: "build" }}
    let main job =
      let index = build job in
      let process = tool process : () -> Int {{ mcp: {json.dumps(OLD_COMMAND)} ++ [index], readonly: true }} in
      process ()
    """
    first, second = lampi.batch(source, ["Ada", "Bob"], max_in_flight=1, tools={"build": lambda job: "index.db"})
    assert first.value != second.value
