import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from calculus.check.inference import Inference
from calculus.program import load
from cek.machine import Machine
from cek.simulation import finish
from lampi.viewer.readback import source_of
from tests.servers.provider import KEY, Say

EXAMPLES = Path(__file__).parents[2] / "examples"
OMEGA = r"(\x. x x) (\x. x x)"


def test_definitions_persist_and_keep_their_own_scope(repl):
    replies = repl("let a = 1", "let f x = x + a", "let a = 10", "f a", "type T = [Text]", "let e : T = []")
    assert replies[:4] == ["a : Number = 1", "f : Number -> Number", "a : Number = 10", "11 : Number"]
    assert replies[5] == "e : [Text] = []"


@pytest.mark.parametrize(
    "slip", ["1 +)", "nope", ":nope", ":type", ":load absent", ":limit x", "1 / 0", ":save a.html"]
)
def test_a_slip_is_an_error_and_loses_nothing(repl, slip):
    Path("a.html").mkdir()
    _, reply, after = repl("let a = 1", slip, "a")
    assert reply.startswith("error: ") and after == "1 : Number"


def test_a_pipe_exits_with_1_after_an_error(cli):
    assert cli("repl", input="1\n").exit_code == 0
    assert cli("repl", input="1 +\n\n2\n").exit_code == 1
    assert cli("repl", "absent.lampi").exit_code == 2
    assert cli("repl", input="1\n:quit\n2\n").output == "1 : Number\n"


def test_input_of_several_lines(repl, cli):
    assert repl("let f x =\n  let y = x in\n  y\n  + 1", "f 1", ":type (1,\n2)", '"""a\n\n:b"""')[1:] == [
        "2 : Number",
        "(Number, Number) ! {}",
        r'"a\n\n:b" : Text',
    ]
    assert cli("repl", input='\ufeff# note\r\nlet a =\r\n\t"é"\r\na\r\n').output == 'a : Text = "é"\n"é" : Text\n'


def test_a_term_with_no_type_runs_and_spoils_no_other(repl):
    replies = repl(r"let twice f = f f", "twice id 3", "let n = 2", ":type n + 1", ":type twice")
    assert replies[0].startswith("no type: ") and replies[1].endswith("\n3")
    assert replies[3] == "Number ! {}" and replies[4].startswith("error: ")


def test_self_application_stops_at_the_limit_and_can_be_inspected_and_continued(repl):
    replies = repl("let a = 1", ":limit 1000", OMEGA, ":step", "print x", "continue", "back", "leave", "a")
    assert "stopped: there is no value after 1,000 steps" in replies[2]
    assert replies[3].startswith("step 1,000 · main") and replies[4] == r"\x. x x"
    assert "step 2,000 · main" in replies[5] and replies[6].startswith("step 1,999")
    assert replies[8] == "1 : Number"


def test_a_paused_definition_is_made_once_it_is_continued(repl):
    replies = repl(":limit 50", "let s = sum (range 0 10)", "s", ":limit 9999", ":step", "c", "q", "s")
    assert "`s` is not defined" in replies[2] and replies[-1] == "45 : Number"


def test_an_input_with_no_value_changes_no_cell_or_channel(repl):
    setup = "shared x = 1", "let c = nu(c, 2). c"
    replies = repl(
        *setup, 'write x 2; c!(5); fail "no"', "read x", "c?(v). v", "c!(7); write x 3", "(c?(v). v, read x)"
    )
    assert replies[3] == "1 : Number" and replies[4].startswith("deadlock: ") and replies[6].startswith("(7, 3)")


def test_looking_back_at_a_finished_input_leaves_it_in_effect(repl):
    replies = repl(
        "let r = let r = ref 0 in write r 5; r", ":step", "next 8", "leave", r"update r (\n. n + 1)", "read r"
    )
    assert replies[-1] == "6 : Number"


def test_a_definition_whose_past_is_changed_is_undone_until_it_ends_again(repl):
    replies = repl("agent a {}", "let x = a 1", ":step", "effect", "answer mine", ":step x", ":step", "c", "q", "x")
    assert "nothing is defined" in replies[5] and "`x` is not defined" in replies[5]
    assert replies[-1] == '"mine" : Text'


def test_type_shows_effects_of_a_curried_function(repl):
    replies = repl("agent a {}", "shared x = 0", r":type \p q. write x p; a q", ":cost map a [1, 2]")
    assert replies[2] == "Number -> a -> Text ! {llm, write x}"
    assert "at most 2 calls" in replies[3]


def test_each_definition_is_typed_once_and_a_cell_is_not_polymorphic(repl, monkeypatch):
    typed, define = [], Inference.define
    monkeypatch.setattr(Inference, "define", lambda self, binding: typed.append(binding) or define(self, binding))
    replies = repl("let f0 x = x", *[f"let f{n + 1} x = f{n} x" for n in range(50)])
    assert replies[-1] == "f50 : a -> a" and len(typed) < 4 * 50
    replies = repl("let r = ref []", "let put x = write r [x]", "put 1", '(put 1, put "a")')
    assert replies[2] == "() : ()" and replies[3].startswith("no type: ")


def test_cost_leaves_out_the_calls_that_are_already_made(repl):
    assert "at most 1 call," in repl("agent a {}", "let plan = a (a 1)", ":cost a plan")[2]


def test_normalize(repl):
    replies = repl(
        r"let succ n f x = f (n f x)",
        r":normalize succ (succ (\f x. x))",
        r":normalize --steps (\x y. x) y z",
        rf":normalize --steps (\x. y) ({OMEGA})",
        rf":normalize --steps --value (\x. y) ({OMEGA})",
    )
    assert replies[1] == r"\f x. f (f x)"
    assert replies[2].splitlines()[1:] == [r"→β   (\y'. y) z", "→β   y"]
    assert replies[3].endswith("→β   y") and "error: " in replies[4]


def test_loading_runs_no_main_and_main_keeps_its_scope(repl, errands):
    Path("p.lampi").write_text(
        'tool post : Text -> Text {python: "errands:post"}\nlet word = "a"\nlet main = post (id word)'
    )
    assert repl(":simulate --real-tools", ":load p.lampi")[1] == "loaded p.lampi: post, word, main" and errands() == []
    replies = repl(
        ":simulate --real-tools", "let mine = 1", ":load p.lampi", 'let word = "b"', "let id = 0", "main",
        "(main, word, mine)",
    )  # fmt: skip
    assert replies[5:] == ['"A" : Text', '("A", "b", 1) : (Text, Text, Number)']


def test_load_again_and_a_file_sees_no_earlier_definition(repl):
    Path("é p.lampi").write_text("let f xs = map id xs")
    assert repl("let map = 1", ":load é p.lampi", ":load", "f [1]")[3].startswith("[1]")


@pytest.mark.parametrize(
    "name", ["research.lampi", "group_chat.lampi", *[p.name for p in EXAMPLES.glob("teams/*.y*ml")][:1]]
)
def test_examples_and_teams_load_and_run_simulated(repl, name):
    loaded, ran = repl(f":load {next(EXAMPLES.rglob(name))}", 'main "tides"')
    assert loaded.startswith("loaded ") and "error" not in ran and ran.endswith("simulated calls)")


def test_large_inputs(repl):
    pipeline, lets = " >> ".join(["f"] * 10_000), "".join(f"let a{n} = {n} in " for n in range(2_000))
    replies = repl(
        "let f x = x + 1", f"let p = {pipeline}", "p 0", "p", f":step {lets} a7", "goto 5000", "q", "range 0 100000"
    )
    assert replies[2] == "10000 : Number" and replies[3].count("f") == 10_000 and replies[5].startswith("step 5,000")
    assert replies[7].startswith("[") and "…" in replies[7]


@pytest.mark.parametrize(
    ("setup", "function", "argument"),
    [
        (["let y = 1"], r"(\x y. x + y) y", "5"),
        (["let a = 1", "let f x = x + a", "let a = 2"], "f", "5"),
        (["let g x = x + 1", "let f x = g x", "let g = 2"], r"(\h g. h g) f", "5"),
        (["let y = 1", "let f _ = y", r"let k = (\h y. h y + y) f"], "k", "5"),
        (["let f x = id x", "let id = 0"], "f", "5"),
        (["let h = map", "let f x = h id x", "let h = 0"], "f", "[1]"),
        (["let rec f n = if n == 0 then 1 else n * f (n - 1)", "let g = f", "let f = 0"], "g", "5"),
        ([], r"let k = -2 in Y_3 (\again n. again (n * k)) >> show >> take 2", "5"),
        ([], r"fold (\a (b, c). a ++ b ++ c) " + '"\\n\\"{"', '[("x", "y")]'),
        ([], r"fold (\g _. \x. if x > 0 then g x else g 1 + 1) id (range 0 40)", "0"),
        ([], 'Lam("two words", "be brief")', "1"),
        (['import "std/channel"'], r"merged [\_. 1, \_. 2]", "()"),
    ],
)
def test_a_printed_closure_parsed_again_behaves_the_same(repl, setup, function, argument):
    printed, expected = repl(*setup, function, f"({function}) ({argument})")[-2:]
    source = " ".join(printed.rpartition(" : ")[0].split("\n"))
    again = repl(*setup, f"({source}) ({argument})")[-1]
    assert "error" not in expected and re.sub(r":\d+:\d+", "", again) == re.sub(r":\d+:\d+", "", expected)  # in a note


def _functions(names):
    """Source of a function from numbers to numbers, which reuses its few names as much as it can."""
    numbers = st.sampled_from(["1", "7", *names])
    return st.recursive(
        st.builds(r"(\{}. {} * 2 + {})".format, st.sampled_from(names), numbers, numbers),
        lambda inner: (
            st.builds("(let {} = {} + 1 in {})".format, st.sampled_from(names), numbers, inner)
            | st.builds(r"(let f = {} in \{}. f (f {}))".format, inner, st.sampled_from(names), numbers)
            | st.builds("({} >> {})".format, inner, inner)
        ),
        max_leaves=6,
    )


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(_functions(["x", "y"]))
def test_printing_captures_no_variable(function):
    def value(source):
        return finish(Machine(load(source).term(), fine=True, names={})).result

    whole = f"let x = 3 in let y = 4 in {function}"
    assert value(f"({source_of(value(whole), {})}) 11") == value(f"({whole}) 11")


def test_a_hidden_builtin_is_not_printed_as_its_namesake(repl):
    assert "<the library's length>" in repl("let f x = length x", "let length = 1", "f")[2]


def test_agents_are_simulated_until_live_and_one_budget_covers_the_session(repl, serve):
    server = serve([Say("real", usage=(1000, 1000, 0, 0))])
    agent = "agent a {max_tokens: 1000, price: {input: 1, output: 10}}"
    replies = repl(agent, 'a "x"', ":live", 'a "x"', 'a "y"', ":budget 1", ":step", "c", options=["--budget", "0.015"])
    assert replies[1] == '"a(x)" : Text\n(1 simulated call)'
    assert '"real" : Text\n(1 call, 1,000 tokens in, 1,000 out, $0.011)' in replies[3]
    assert "stopped: the budget of $0.015 cannot cover" in replies[4]
    assert 'value     "echo(y)"' in replies[7] and [seen.text for seen in server.requests] == ["x", "y"]


def test_live_without_a_key_is_an_error_and_never_a_simulation(repl):
    reply = repl("agent a {}", 'a "x"', options=["--live"])[1]
    assert "ANTHROPIC_API_KEY" in reply and "a(x)" not in reply


def test_an_input_that_fails_the_checks_spends_nothing_unasked(repl, serve, errands):
    server = serve()
    replies = repl(
        "agent a {}", 'tool post : Text -> Text {python: "errands:post"}', ":live", "a 1 + 1", 'post "p" + 1'
    )
    assert all("did not pass the checks" in reply for reply in replies[3:])
    assert not server.requests and not errands()


def test_a_models_text_cannot_act_on_the_terminal_or_show_a_key(repl, serve):
    serve([f"\x1b]0;title\x07 [bold]x[/] {KEY}"])
    replies = repl("agent a {}", ":live", "a (a 1)", ":step", "effect", "effect", "effect", "effect", "look", "events")
    shown = "\n".join(replies)
    assert "[bold]x[/]" in replies[-2] and not {"\x1b", "\x07"} & set(shown) and KEY not in shown
