"""The prompt in a real pseudo-terminal."""

import os
import re
import signal
import subprocess
import sys
import threading
import time

import pexpect
import pytest

from tests.servers.provider import Say

UP, RIGHT, LEFT = "\x1b[A", "\x1b[C", "\x1b[D"
ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
READING = "\x1b[?2004h"  # the prompt turns bracketed paste on


class Terminal:
    def __init__(self, *arguments):
        environment = {**os.environ, "TERM": "xterm-256color", "PROMPT_TOOLKIT_NO_CPR": "1"}
        environment.pop("NO_COLOR", None)
        command = ["-P", "-m", "lampi", "repl", *arguments]
        self.child = pexpect.spawn(sys.executable, command, env=environment, encoding="utf-8", dimensions=(40, 120))
        self.child.delaybeforesend = None
        self.banner = self.reply()

    def reply(self):
        self.child.expect_exact(READING, timeout=60)
        return ESCAPE.sub("", self.child.before)

    def type(self, keys):
        self.child.send(keys)
        return self.reply()

    def interrupt(self):
        self.child.sendintr()
        return self.reply()


@pytest.fixture
def terminal():
    opened = []
    yield lambda *arguments: opened.append(Terminal(*arguments)) or opened[-1]
    for one in opened:
        one.child.close(force=True)


def test_a_session_at_the_keyboard(terminal):
    screen = terminal()
    assert "Agents are simulated" in screen.banner
    assert "double : Number -> Number" in screen.type("let double n =\rn * 2\r\r")
    assert "\x1b[0;35mlet" in screen.child.before  # a keyword, as it is typed
    screen.child.send("dou\t")
    screen.child.expect("ble")
    assert "42 : Number" in screen.type(" 21\r")
    screen.child.send(UP)
    screen.child.expect("21")
    assert "43 : Number" in screen.type(" + 1\r")
    assert "error: " in screen.type("1 + )\r")
    screen.type("half typed\x03")

    assert "step 0 · main · App" in screen.type(":step double 4\r")
    assert "step 1 · main · Var" in screen.type(RIGHT)
    assert "step 2 · main · Arg" in screen.type("\r")
    assert "step 1 · main · Var" in screen.type(LEFT)
    screen.type("\x04")
    assert "8 : Number" in screen.type("double 4\r")
    screen.child.sendeof()
    screen.child.expect(pexpect.EOF)
    assert screen.child.wait() == 0

    later = terminal()
    later.child.send(UP)
    later.child.expect("double")


def test_ctrl_c_in_a_divergent_term_keeps_the_definitions_and_the_run(terminal):
    screen = terminal("--max-steps", str(10**15))
    screen.type("let kept = 7\r")
    screen.child.send("(\\x. x x) (\\x. x x)\r")
    screen.child.expect("no type")
    time.sleep(0.2)
    assert "interrupted" in screen.interrupt()
    assert re.search(r"step [\d,]+ · main", screen.type(":step\r"))
    screen.child.send("continue\r")
    screen.child.expect_exact("\x1b[?2004l")
    time.sleep(0.2)
    assert "interrupted" in screen.interrupt()
    screen.type("leave\r")
    assert "7 : Number" in screen.type("kept\r")


def test_ctrl_c_during_two_calls_starts_no_other_and_keeps_what_was_answered(terminal, serve):
    never = threading.Event()
    server = serve(lambda seen: Say("…", hold=never) if seen.text in "pq" and len(server.requests) <= 3 else "ok")
    screen = terminal("--live")
    screen.type("agent a {}\r")
    screen.child.send('a "first"; (a "p" | a "q"); a "last"\r')
    with server.changed:
        assert server.changed.wait_for(lambda: len(server.requests) == 3, 60)
    assert "interrupted" in screen.interrupt() and len(server.requests) == 3
    screen.type(":step\r")
    assert '"ok"' in screen.type("continue\r")
    assert sorted(seen.text for seen in server.requests) == ["first", "last", "p", "p", "q", "q"]


def test_ctrl_c_lets_a_tool_finish_and_ends_a_piped_session(errands, folder):
    tools = "".join(f'tool {name} : Text -> Text {{python: "errands:{name}"}}\n' for name in ("linger", "post"))
    command = [sys.executable, "-P", "-m", "lampi", "repl", "--real-tools"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:
        child.stdin.write(tools + 'linger "once"\npost "never"\n')
        child.stdin.close()
        assert "lingering\n" in child.stdout
        child.send_signal(signal.SIGINT)
        (folder / "release").touch()
        assert child.wait(60) == 3 and errands() == ["once", "finished"]


def test_a_tool_that_was_cut_off_is_not_run_again_unasked(terminal, errands):
    screen = terminal("--real-tools")
    screen.type('tool linger : Text -> Text {python: "errands:linger"}\r')
    screen.child.send('linger "once"\r')
    screen.child.expect("lingering")
    for _ in range(15):  # the first lets the tool finish, and two that come at once may count as one
        screen.child.sendintr()
        if screen.child.expect([pexpect.TIMEOUT, "interrupted"], timeout=2):
            break
    screen.reply()
    screen.type(":step\r")
    screen.child.send("continue\r")
    screen.child.expect("outcome unknown")
    assert "was cut off" in screen.type("no\r") and errands() == ["once"]
