import re
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
FACT = "let rec fact n = if n == 0 then 1 else n * fact (n - 1)"
POST = 'tool post : Text -> Text {python: "errands:post"}'


def step(reply):
    return int(re.search(r"^step ([\d,]+)", reply, re.MULTILINE)[1].replace(",", ""))


def row(reply, title):
    return re.search(rf"^  {title} +(.*)", reply, re.MULTILINE)[1]


def test_trace_prints_every_transition(repl):
    lines = repl(r":trace (\x. x) 1")[0].splitlines()
    assert [line.split()[1] for line in lines[:-1]] == ["App", "Lam", "Arg", "Lit", "Beta", "Var", "Halt", "Exit"]
    assert lines[5].endswith("⟨x, {x = 1}, HaltK⟩") and lines[-1] == "1 : Number"


def test_trace_and_look_show_the_environment_that_a_frame_saves(repl):
    trace, _, _, look = repl(r":trace (\x. (\x. x) 2 + x) 1", ":step", "goto 11", "look")
    assert "⟨x, {x = 2}, (□ + x, {x = 1}) :: HaltK⟩" in trace
    assert row(look, "kont") == "PrimK  □ + x  with {x = 1}"


def test_trace_cuts_nothing_in_a_pipe(repl):
    text, items = "word " * 1_000, ", ".join(map(str, range(40)))
    long, wide, deep, forked = repl(
        f':trace (\\a b c d e f. ref [a, b, c, d, e, f]) "{text}" "2" "3" "4" "5" "6"',
        f":trace [{items}]",
        ":trace let rec f n = if n == 0 then 0 else f (n - 1) + n in f 12",
        f':trace nu c. (c!("{text}") | c?(m). 1)',
    )
    assert "…" not in long + wide + deep + forked
    assert f'a = "{text}"' in long and "38, □]" in wide and f'receives "{text}"' in forked
    assert max(line.count("(□ + n, {") for line in deep.splitlines()) == 12


def test_trace_shows_a_bound_being_reached_and_pauses_in_a_loop(repl):
    bounded, first, second = repl(r":trace Y_1 (\f x. f x) 0", r":trace (\x. x x) (\x. x x)", ":trace")
    assert "Y-Unfold" in bounded and "Y-Bound" in bounded
    assert "paused at step 1,000" in first and second.startswith("1000 ")


def test_a_state_shows_everything(repl):
    source = ':step let n = 2 in nu(c, 3). (c!(n); write x (a "q"); 1 + read x | nu d. d?(v). v)'
    state = repl("agent a -> Int {}", "shared x = 5", source, "break x", "c", "c")[-1]
    assert re.search(r"step \d+ · branch 1 · Read", state)
    assert row(state, "control") == "perform read x" and row(state, "kont") == "PrimK   1 + □"
    assert "n = 2" in state and row(state, "store") == "x = 0" and row(state, "channels") == "c  1 of 3: [2]"
    assert "2     waits to receive on d" in state and row(state, "cost") == "1 simulated call"


def test_back_retraces_next(repl):
    replies = repl(FACT, ":step map fact [1, 2]", *["next"] * 40, *["back"] * 40)[1:]
    assert replies[:41] == replies[40:][::-1]


def test_over_and_out(repl):
    replies = repl(FACT, ":step 1 + fact 5", "next 3", "over", "back", "goto 7", "over", "goto 8", "out", "out")
    assert row(replies[2], "control") == "evaluate fact 5" and row(replies[3], "control") == "return 120"
    assert "Beta" in replies[5] and step(replies[6]) == step(replies[3])
    assert row(replies[8], "control") == "return 121" and "the end" in replies[9]


def test_over_stops_where_a_failure_leaves_the_call(repl):
    replies = repl(':step (try 1 + fail "no" catch e -> 2) * 3', "next 6", "over")
    assert row(replies[1], "control") == 'evaluate fail "no"' and "· Catch" in replies[2]


def test_library_code_is_stepped_over_unless_asked_for(repl):
    hidden, _, _, _, shown = repl(
        r":trace map (\n. n + 1) [7]", ":step", "library on", "q", r":trace map (\n. n + 1) [7]"
    )
    assert "n + 1, {n = 7}" in hidden and "xs = [7]" not in hidden and "xs = [7]" in shown


def test_breakpoints_stop_at_the_same_places_both_ways(repl):
    Path("p.lampi").write_text(
        "agent a {}\nlet f n =\n  a n\nlet main =\n  nu c. let r = ref 0 in\n  (c!(f 1); f 2 | c?(v). write r 1)"
    )
    replies = repl(
        ":load p.lampi", ":step", "break 3", "break a", "break c", "break ref#1", *["c"] * 8, *["back break"] * 7
    )
    stops = [re.search(r"breakpoint on (.*)", reply)[1] for reply in replies[6:13]]
    assert stops == ["p.lampi:3", "a", "c", "c", "p.lampi:3", "a", "ref#1"] and "the end" in replies[13]
    assert [step(reply) for reply in replies[14:]] == [step(reply) for reply in replies[6:13]][::-1]


def test_breakpoints_can_be_listed_cleared_and_misspelt(repl):
    replies = repl(
        "agent critic {}",
        ":step critic 1",
        "break 9",
        "break critc",
        "break critic",
        "clear critc",
        "break",
        "clear",
        "c",
    )
    assert "no expression starts on line 9" in replies[2] and "did you mean `critic`?" in replies[3]
    assert replies[6] == "critic" and "the end" in replies[8]


def test_choosing_who_moves_gives_the_other_outcome_of_a_race(repl):
    replies = repl(
        "shared x = 0", ":step racy (write x 1 | read x)", "c", "goto start", "effect", "next", "move 2", "c"
    )
    assert row(replies[2], "value") == "((), 1)" and row(replies[7], "value") == "((), 0)"


def test_choosing_an_arm_and_a_timeout(repl):
    source = ":step nu(c, 1). nu(d, 1). c!(1); d!(2); select c?(v) -> v, d?(v) -> v end"
    replies = repl(source, "e", "e", "e", "move main e", "move main d", "c", "goto 0", "goto end")
    assert "no arm on `e` is ready" in replies[4] and row(replies[6], "value") == row(replies[8], "value") == "2"
    replies = repl(r':step try timeout 9 (\_. "in time") catch e -> e.kind', "expire", "e", "n", "expire", "c")
    assert "no `timeout` running" in replies[1] and row(replies[5], "value") == '"timeout"'


def test_choosing_a_send_and_an_item(repl):
    source = ":step nu(c, 2). c!(1); select c?(v) -> v, c!(2) -> 20 end + one_of [100, 200, 300]"
    steps = "e", "e", "move main c!", "e", "move main 3", "move main 2", "c", "goto 0", "goto end"
    replies = repl(source, *steps)
    assert row(replies[2], "control") == "perform select c?, c!(2)" and "has no item 3" in replies[5]
    assert "picks 300" in replies[6] and row(replies[7], "value") == row(replies[9], "value") == "320"


def test_a_pick_stays_the_same_when_going_back_past_a_chosen_arm(repl):
    source = (
        ":step nu(c, 1). nu(d, 1). c!(1); d!(2); select c?(v) -> v, d?(v) -> v end; map one_of (chunks 9 (range 0 36))"
    )
    replies = repl(source, "e", "e", "e", "move main d", "c", "goto 0", "goto end")
    assert row(replies[5], "value") == row(replies[7], "value") != "[0, 9, 18, 27]"


def test_a_server_shows_its_copies_and_its_listener(repl):
    replies = repl(":step nu s. nu r. (!s?(n). r!(n) | s!(1); s!(2))", "c", "look 1.2", "look 1.3")
    assert row(replies[2], "control") == "waits to send 2 on r"
    assert row(replies[3], "control") == "waits to receive on s"


def test_follow_and_look(repl):
    replies = repl(
        ":step nu c. nu d. (let k = 1 in c!(k); k | d!(2))", "c", "look 1", "p k", "follow 1", "back", "move 7"
    )
    assert row(replies[2], "control") == "waits to send 1 on c" and replies[3] == "1"
    assert "branch 1 · Send" in replies[5] and "there is no process `7`" in replies[6]


def test_typed_answers_are_checked_against_the_type(repl):
    agents = "agent a {}", 'agent j -> {ok: Bool, why: "x" | "y"} {}'
    source = ":step (a 1, j 2, try a 3 catch e -> e.message)"
    commands = (
        "answer early",
        "e",
        "answer two words",
        "e",
        "answer {ok: 1}",
        'answer {ok: true, why: "y"}',
        "e",
        "fail down",
        "c",
    )
    replies = repl(*agents, source, *commands)[3:]
    assert (
        "no call waits" in replies[0]
        and "hears a (typed)" in replies[2]
        and replies[4].startswith("error: `j` answers")
    )
    assert row(replies[-1], "value") == '("two words", {ok: true, why: "y"}, "down")'


def test_playing_a_model_that_uses_a_tool(repl, errands):
    replies = repl(
        ":simulate --real-tools", POST, "agent a {tools: [post]}", ":step a 1", "e", "use pots 1", 'use post "hi"', "c"
    )[1:]
    assert "did you mean `post`?" in replies[4] and errands() == ["hi"] and row(replies[6], "value") == '"a(HI)"'


def test_print_changes_nothing(repl):
    replies = repl("shared x = 1", ":step read x", "p write x 2", r"p (\x. x x) (\x. x x)", "p read x + 1", "c")
    assert "may only compute and `read`" in replies[2] and "no value after" in replies[3]
    assert replies[4] == "2" and row(replies[5], "value") == "1"


def test_going_back_and_forward_repeats_no_paid_call_or_tool(repl, serve, errands):
    server = serve()
    source = 'racy (post (a "left") | post (a "right"))'
    again = ":step", "c", "goto start", "c", "back 30", "c"
    other_order = "goto start", "effect", "next", "move 2", "c"
    replies = repl("agent a {}", POST, ":live", source, *again, *other_order, "save run.html")
    assert sorted(seen.text for seen in server.requests) == ["left", "right"] and len(errands()) == 2
    assert row(replies[-2], "value") == '("ECHO(LEFT)", "ECHO(RIGHT)")' and "hears a (live)" in replies[-2]
    assert replies[-2].index("branch 2 asks") < replies[-2].index("branch 1 asks")


def test_only_a_call_that_asks_something_new_is_made_anew(repl, serve):
    server = serve()
    replies = repl("agent a {}", ":live", ':step (a (a "p"), a "q")', "c", "goto start", "e", "answer mine", "c")
    assert [seen.text for seen in server.requests] == ["p", "echo(p)", "q", "mine"]
    assert row(replies[-1], "value") == '("echo(mine)", "echo(q)")'


@pytest.mark.parametrize(
    ("name", "ending"), [("deadlock", "deadlock: "), ("lost_update", "value     1"), ("race", "value ")]
)
def test_a_counterexample_opens_in_the_stepper(repl, cli, name, ending):
    file = EXAMPLES / "faulty" / f"{name}.lampi"
    replies = repl(f":load {file}", ":verify", ":step", "goto start", "goto end")
    assert replies[1].endswith("`:step` opens this run in the stepper") and ending in replies[4]
    cli("verify", file, "--save", "story.json")
    assert cli("repl", file, "--story", "story.json", input="goto start\ngoto end\n").output.endswith(replies[4] + "\n")


def test_leaving_a_story_loads_its_file_once_and_keeps_the_story(cli, tmp_path):
    (tmp_path / "a.lampi").write_text("let answer = 6 * 7\nlet main = assert (answer == 0)")
    cli("verify", "a.lampi", "--save", "story.json")
    assert "loaded" not in cli("repl", "a.lampi", "--story", "story.json", input="goto start\n").output
    output = cli("repl", "a.lampi", "--story", "story.json", input="leave\n:step\nleave\nanswer + 1\n").output
    _, afterwards = output.split("loaded a.lampi: answer, main")
    assert "assert" in afterwards and afterwards.endswith("43 : Number\n")


def test_a_counterexample_keeps_its_arm_and_timeout_and_runs_no_tool(repl, errands):
    source = 'nu(c, 1). nu(d, 1). c!(1); d!(post "p"; 0); 1 / select c?(v) -> v, d?(v) -> v end'
    replies = repl(POST, f":verify {source}", ":step", "goto start", "c")
    assert "division by zero" in replies[2] and "division by zero" in replies[4] and not errands()
    replies = repl(
        "agent a {}",
        r':verify try timeout 1 (\_. a 1) catch e -> if e.kind == "timeout" then fail "late" else ""',
        ":step",
    )
    assert "times out" in replies[2] and "error: late" in replies[2]


def test_a_counterexample_through_a_tool_loop_and_a_held_failure(repl):
    source = 'nu c. (try (a 1; fail "no" | c?(x). x) catch _ -> (0, 0)); c!(1)'
    replies = repl(POST, "agent a {tools: [post], max_tool_calls: 1}", f":verify {source}", ":step", "goto start", "c")
    assert "main waits to send on `c`" in replies[3] and replies[5].endswith(replies[3][replies[3].index("step ") :])


def test_a_pipe_gets_whole_lines_and_look_gives_it_every_frame(repl):
    text = "word " * 600 + "end"
    *_, moved, _, events = repl("agent a {}", f':step let t = "{text}" in a t ++ t', "effect", "next", "events")
    assert f't = "{text}"' in moved and text in events
    *_, looked = repl("let rec f n = if n == 0 then read (ref 0) else n + f (n - 1)", ":step f 150", "effect", "look")
    assert all(f" {n} + □" in looked for n in range(1, 151))
