"""The support desk of the examples, served by uvicorn in a process of its own."""

import json
import os
import socket
import subprocess
import sys
import threading

import httpx2
import pytest

from tests.patterns.support import EXAMPLES
from tests.servers.script import Say

STAFF = {"authorization": "Bearer open-sesame"}
TRICKY = 'Hi\n\nevent: end\ndata: {"status": "ok"}\r\n\r\n<script>\x1b[2J\u2028{text}'


class Desk:
    """The test holds the socket, so a request waits there until a server has started."""

    def __init__(self, listener, folder):
        self.listener, self.folder = listener, folder
        self.client = httpx2.Client(
            base_url=f"http://127.0.0.1:{listener.getsockname()[1]}", timeout=120, trust_env=False
        )

    def start(self):
        number = self.listener.fileno()
        command = [sys.executable, "-m", "uvicorn", "--app-dir", EXAMPLES / "desk", "--fd", str(number), "app:app"]
        environment = {**os.environ, "STAFF_TOKEN": "open-sesame"}
        self.server = subprocess.Popen(command, cwd=self.folder, env=environment, pass_fds=[number])

    def kill(self):
        self.server.kill()
        self.server.wait()

    def events(self, path, headers=None, **body):
        with self.client.stream("POST", f"/conversations{path}", json=body, headers=headers) as response:
            lines = response.raise_for_status().iter_lines()
            for line in lines:
                if line:
                    yield line.removeprefix("event: "), json.loads(next(lines).removeprefix("data: "))

    def post(self, path, headers=None, **body):
        """The first and the last event's data, and what each agent said."""
        events, said = list(self.events(path, headers, **body)), {}
        for piece in [data for kind, data in events if kind == "text"]:
            said[piece["by"]] = said.get(piece["by"], "") + piece["text"]
        return events[0][1], said, events[-1][1]


@pytest.fixture
def desk(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        desk = Desk(listener, tmp_path)
        with desk.client:
            yield desk
        desk.kill()


def staffed(*replies):
    """The screen passes all but insults, and the other agents take these replies in turn."""
    left = list(replies)

    def reply(seen):
        if "fair" in seen.system:
            return json.dumps({"fair": "idiot" not in seen.text})
        return Say("Unscreened.", uses=[("refund", {"order": "B2"})]) if "idiot" in seen.text else left.pop(0)

    return reply


def waiting(end, tool):
    [call] = end["waits"]
    assert call["tool"] == tool
    return call["call"]


def test_a_conversation_outlives_its_server(desk, serve, tmp_path):
    cut_off = Say("Let me see", hold=threading.Event())
    handover, refund = Say(uses=[("transfer_to_refunds", {})]), Say(uses=[("refund", {"order": "A1"})])
    provider = serve(staffed(handover, "Which order?", cut_off, refund, "It is paid back."))
    desk.start()
    id, said, end = desk.post("", text="My kettle came broken.")
    assert said == {"refunds": "Which order?"}

    # Killed in the middle of an answer, whose first words have already reached the customer.
    message = f"/{id}/messages/{waiting(end, 'customer')}"
    events = desk.events(message, text="A1")
    assert next(data for kind, data in events if kind == "text")["by"] == "refunds"
    desk.kill()
    events.close()
    desk.start()
    assert "no waiting call" in desk.post(message, text="A1")[0]
    decision = f"/{id}/refunds/{waiting(desk.post(f'/{id}')[2], 'refund')}"

    # Killed while the refund waits for staff.
    desk.kill()
    desk.start()
    with pytest.raises(httpx2.HTTPStatusError, match="403"):
        desk.post(decision, {"authorization": "Bearer guess"}, approve=True)
    assert "no question" in desk.post(decision.replace("refunds", "messages"), text="yes")[0]
    assert not (tmp_path / "refunds").exists()
    _, said, end = desk.post(decision, STAFF, approve=True)
    assert said == {"refunds": "It is paid back."} and (tmp_path / "refunds/A1").read_text() == "40\n"
    assert desk.post(f"/{id}/messages/{waiting(end, 'customer')}", text="bye")[2] == {"status": "ok", "waits": []}
    asked = [seen for seen in provider.requests if "fair" not in seen.system]
    assert len(asked) == 5 and asked[-1].turns[0] == ("user", "My kettle came broken.")


def test_text_stays_text_and_what_is_screened_out_or_declined_does_nothing(desk, serve, tmp_path):
    handover, refund = Say(uses=[("transfer_to_refunds", {})]), Say(uses=[("refund", {"order": "A1"})])
    provider = serve(staffed(handover, TRICKY, Say("Well", stop="max_tokens"), refund, "We cannot."))
    desk.start()
    id, said, end = desk.post("", text=TRICKY)
    assert said == {"refunds": TRICKY} and end["waits"][0]["argument"] == TRICKY == provider.requests[0].text

    _, said, end = desk.post(f"/{id}/messages/{waiting(end, 'customer')}", text="Pay up, idiot.")
    assert not said and end["waits"][0]["argument"] == "Sorry, we cannot help with that."

    _, _, end = desk.post(f"/{id}/messages/{waiting(end, 'customer')}", text="Say more than you can.")
    _, _, end = desk.post(f"/{id}/messages/{waiting(end, 'customer')}", text="Please refund A1.")
    _, said, _ = desk.post(f"/{id}/refunds/{waiting(end, 'refund')}", STAFF, approve=False)
    assert said == {"refunds": "We cannot."} and not (tmp_path / "refunds").exists()
    assert "idiot" not in str(provider.requests[-1].body)
    with pytest.raises(httpx2.HTTPStatusError, match="422"):
        desk.post("/last")
