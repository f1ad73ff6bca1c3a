"""The one store of a `LAMPI_HOME`: its size, many runs and processes, damage, and a full disk."""

import json
import os
import resource
import shutil
import sqlite3
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

import lampi
from runtime.journal import store
from runtime.journal.database import FILE, database, home
from runtime.journal.packer import Packer
from tests.helpers import size_of_journal

PIPELINE = 'agent a { system: "A." }\nagent b { system: "B." }\nagent c { system: "C." }\nlet main x = c (b (a x))'


def echo(call):
    return f"{call.agent}({call.text})"


def damage(statement):
    with closing(sqlite3.connect(home() / FILE, isolation_level=None)) as connection:
        connection.execute(statement)


def python(code, limit=None, most=None):
    """Start a process that has `lampi`, `PIPELINE` and `echo`, and maybe a limit on a resource."""
    start = f"import lampi\nPIPELINE = {PIPELINE!r}\necho = lambda call: f'{{call.agent}}({{call.text}})'\n"
    if limit is not None:
        start += f"import resource\nresource.setrlimit({limit}, ({most}, {most}))\n"
    environment = {**os.environ, "PYTHONPATH": str(Path(lampi.__file__).parents[1])}
    return subprocess.Popen([sys.executable, "-c", start + code], stdout=subprocess.PIPE, text=True, env=environment)


def test_every_value_survives_the_journal():
    long = "a text that is long enough to be shared \ud800"
    values = [(), (1, (2.5, [None])), {"#": 1}, {"(": [long]}, {"{": {"+": long}}, {}, 10**5000, -(10**400), long, True]
    writer, reader = Packer(), Packer()
    assert reader.unpack(writer.pack(values)) == values
    reader.catch_up()
    assert reader.pack(long) == writer.pack(long) == {"#": 0}


def growth(*arguments, **options):
    before = size_of_journal()
    lampi.run(*arguments, **options)
    return size_of_journal() - before


def test_the_journal_grows_linearly_and_holds_each_text_once():
    source = 'agent a { system: "A." }\nlet main n = length (Y_n (\\more xs. more (xs ++ (converse a xs).messages)) [])'
    _, short, long = (growth(source, n, model=lambda call: f"{len(call.messages):0300}") for n in (0, 200, 400))
    assert long < 2.5 * short
    assert growth(source, 50, model=lambda _: "again " * 2000) < 3 * 12000


def test_the_library_is_stored_once_and_a_new_run_mends_it():
    source = 'import "std/chat"\nlet main = 1'
    first = lampi.run(source)
    assert sum(growth(source) for _ in range(20)) < 20 * 1000
    damage("update libraries set packed = 'rubbish'")
    with pytest.raises(lampi.LampiError, match="library"):
        lampi.replay(first.run)
    lampi.run(source)
    assert lampi.replay(first.run).value == 1


def test_a_run_of_one_paid_call_is_three_commits(serve):
    serve()
    assert store.read(lampi.run('Lam("a", "A.") "x"').run).rows == 3


def test_the_journal_is_private():
    lampi.run("1")
    assert {stat.S_IMODE(path.stat().st_mode) for path in home().iterdir()} == {0o600}
    assert stat.S_IMODE(home().stat().st_mode) == 0o700


def test_400_runs_at_once_need_few_open_files():
    code = """
import asyncio
from runtime.journal import store
async def main():
    barrier, running = asyncio.Barrier(400), []
    async def model(call):
        if call.agent == "a":
            if await barrier.wait() == 0:
                running.extend(store.summary(id).status for id in store.run_ids())
        return echo(call)
    program = lampi.load("p.lampi")
    results = await asyncio.gather(*(lampi.arun(program, n, model=model) for n in range(400)))
    print(running.count("running"), sum(result.ok for result in results))
asyncio.run(main())"""
    Path("p.lampi").write_text(PIPELINE)
    assert python(code, resource.RLIMIT_NOFILE, 32).communicate()[0] == "400 400\n"


def test_processes_and_threads_share_a_new_store():
    children = [python(f"for n in range(20): lampi.run(PIPELINE, {i} * 20 + n, model=echo)") for i in range(3)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: lampi.run(PIPELINE, n, model=echo), range(60, 100)))
    assert [child.communicate() and child.returncode for child in children] == [0, 0, 0]
    assert sorted(lampi.replay(id).value for id in store.run_ids()) == sorted(f"c(b(a({n})))" for n in range(100))


def test_a_run_is_had_by_one_thread_at_a_time():
    def model(call):
        with pytest.raises(lampi.LampiError, match="still going on"):
            lampi.resume("last")
        return store.summary(store.find("last")).status

    assert lampi.run('Lam("a", "A.") "x"', model=model).value == "running"


def test_a_process_goes_on_when_its_store_has_been_removed():
    lampi.run("1")
    shutil.rmtree(home())
    run = lampi.run("2").run
    assert python(f"print(lampi.replay({run!r}).value)").communicate()[0] == "2\n"


def test_a_torn_write_loses_only_the_last_record(monkeypatch):
    def copy_in_mid_run(call):
        if call.agent == "c":
            subprocess.run(["cp", "-r", home().parent, "snapshot"], check=True)
        return echo(call)

    lampi.run(PIPELINE, "x", model=copy_in_mid_run)
    monkeypatch.setenv("LAMPI_HOME", "snapshot")
    log = home() / f"{FILE}-wal"
    os.truncate(log, log.stat().st_size - 100)
    asked = []
    assert lampi.resume(model=lambda call: asked.append(call.agent) or echo(call)).value == "c(b(a(x)))"
    assert asked == ["b", "c"]


@pytest.mark.parametrize(
    "statement",
    [
        "update entries set data = cast(replace(data, 'a(x)', 'a(y)') as blob)",
        "update entries set data = 7 where key >> 32 = 2",
        "delete from entries where key = (2 << 32) + 1",
        "delete from entries where key = 2 << 32",
        "delete from entries where key >> 32 = 2",
    ],
)
def test_a_damaged_run_is_a_clear_error_and_the_others_are_whole(cli, statement):
    before, run, after = (lampi.run(PIPELINE, text, model=echo).run for text in "wxz")
    damage(statement)
    for command in ("resume", "replay"):
        result = cli(command, run)
        assert (result.exit_code, "damaged" in result.stderr) == (2, True)
    assert run in cli("runs").stdout
    assert cli("runs", "--delete", run).exit_code == 0
    assert [lampi.replay(id).value for id in (before, after)] == ["c(b(a(w)))", "c(b(a(z)))"]
    assert store.run_ids() == [before, after]


def test_a_ruined_page_costs_only_the_runs_on_it(cli):
    python("for n in range(40): lampi.run(PIPELINE, n, model=echo)").communicate()
    stored = bytearray((home() / FILE).read_bytes())
    page = stored.index(b"c(b(a(20)))") // 2048 * 2048
    stored[page : page + 2048] = bytes(2048)
    (home() / FILE).write_bytes(stored)
    statuses = [run["status"] for run in cli("runs", "--json").report["runs"]]
    assert (statuses[20], statuses.count("ok") >= 35) == ("damaged", True)
    assert lampi.replay(lampi.run("1").run).value == 1


def test_a_store_that_cannot_be_read_is_a_clear_error_and_is_left_alone(cli):
    python("lampi.run('1')").communicate()
    damage("pragma user_version = 99")
    assert "format 99" in cli("runs").stderr
    (home() / FILE).write_bytes(b"rubbish" * 1000)
    with pytest.raises(lampi.LampiError, match="damaged"):
        lampi.run("1")
    assert (home() / FILE).read_bytes() == b"rubbish" * 1000


def test_no_call_is_made_that_could_not_be_recorded(write, monkeypatch):
    asked = []
    monkeypatch.setenv("LAMPI_HOME", str(write("a file", "")))
    with pytest.raises(lampi.LampiError, match="LAMPI_HOME"):
        lampi.run(PIPELINE, "x", model=asked.append)
    assert asked == []


@pytest.mark.parametrize("start", ["lampi.run", "lambda *a, **k: asyncio.run(lampi.arun(*a, **k))"])
def test_a_full_disk_stops_a_run_and_names_it_with_its_spend(start):
    code = f"""
import asyncio, json
model = lambda call: lampi.Reply(call.agent * 100_000, usage=lampi.Usage(0, 1))
result = ({start})(PIPELINE, "x", model=model, price={{"input": 0, "output": 1}})
print(json.dumps(result.to_json()))"""
    stopped = json.loads(python(code, resource.RLIMIT_FSIZE, 220_000).communicate()[0])
    assert (stopped["status"], stopped["error"]["kind"]) == ("stopped", "disk")
    assert stopped["run"] in stopped["error"]["message"]
    assert (stopped["cost"]["calls"], stopped["cost"]["usd"]) == (2, 2e-6)
    assert store.summary(stopped["run"]).status == "stopped"
    resumed = lampi.resume(stopped["run"], model=lambda call: call.text[:1] + call.agent)
    assert (resumed.value, resumed.cost.calls) == ("bc", 3)  # the answer that found no room is not asked for again
    assert not list(home().glob("*.overflow")) and lampi.replay(resumed.run).value == "bc"


def test_a_change_to_the_world_is_not_made_if_there_is_no_room_to_claim_it():
    sent, source = [], 'tool send : Int -> () { python: "send" }\nlet main = map send (range 0 100)'
    lampi.run("1")
    [[pages]] = database().query("pragma page_count")
    database().query(f"pragma max_page_count = {pages}")
    stopped = lampi.run(source, tools={"send": sent.append})
    assert (stopped.status, stopped.error.kind) == ("stopped", "disk")
    database().query("pragma max_page_count = 1000000")
    assert lampi.resume(stopped.run, tools={"send": sent.append}, approve=lambda _: False).status in ("ok", "failed")
    assert sent == sorted(set(sent))


def test_an_input_that_finds_no_room_to_start_is_stopped_and_a_resume_runs_it():
    def fill_the_disk(*_):
        [[pages]] = database().query("pragma page_count")
        database().query(f"pragma max_page_count = {pages}")

    results = lampi.batch("let main n = n", range(40), on_result=fill_the_disk, max_in_flight=1)
    assert {(result.status, result.error.kind) for result in results if not result.ok} == {("stopped", "disk")}
    database().query("pragma max_page_count = 1000000")
    assert [result.value for result in lampi.resume_batch(results[0].batch)] == list(range(40))


def test_a_home_that_cannot_be_made_is_no_full_disk_whatever_its_name(monkeypatch, write):
    monkeypatch.setenv("LAMPI_HOME", str(write("disk", "").absolute() / "home"))
    with pytest.raises(lampi.LampiError, match=r"^config: cannot use the journal"):
        lampi.run("1")


def test_a_value_is_not_lost_when_only_its_record_has_no_room():
    lampi.run("1")
    [[pages]] = database().query("pragma page_count")
    database().query(f"pragma max_page_count = {pages + 5}")
    result = lampi.run('Lam("a", "A.") "x"', model=lambda _: "long" * 50_000)
    assert (result.value, result.notes) == ("long" * 50_000, [])
    assert lampi.replay(result.run).value == result.value
    store.delete(result.run)
    assert not list(home().glob("*.overflow"))


def test_a_deleted_run_leaves_nothing_in_the_files(cli):
    lampi.run("1")
    before = size_of_journal()
    run = lampi.run(PIPELINE, "private " * 10_000, model=echo).run
    cli("runs", "--delete", run)
    assert subprocess.run(["grep", "-rq", "private", home()]).returncode == 1
    assert size_of_journal() <= before + 2048


def test_runs_are_listed_and_deleted(cli):
    first, second = lampi.run(PIPELINE, "x", model=echo), lampi.run('fail "no"')
    listed = cli("runs", "--json").report["runs"]
    assert [(run["run"], run["status"], run["cost"]["calls"]) for run in listed] == [
        (first.run, "ok", 3),
        (second.run, "failed", 0),
    ]
    assert cli("runs", "--delete", "../home").exit_code == 2
    assert cli("runs", "--delete-older-than", "1", "--json").report["deleted"] == []
    assert cli("runs", "--delete", second.run[-8:], "--json").report["deleted"] == [second.run]
    assert lampi.replay("last").run == first.run
