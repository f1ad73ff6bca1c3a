import json
import re
from pathlib import Path

from calculus.program import load
from proofs.explore import chart
from tests.servers.provider import KEY

AWKWARD = r'"\\input{x} % $ & # _ ^^41 ~ \\N &lt; \" 中"'
TWO_WAYS = r"(\x. x x) ((\y. y) z)"


def graph(path):
    """The label and the style of each node, and the edges."""
    text = Path(path).read_text(encoding="utf-8")
    nodes = re.findall(r'^  \d+ \[label="((?:[^"\\]|\\.)*)"(.*)\]$', text, re.MULTILINE)
    edges = re.findall(r'^  (\d+) -> (\d+) \[label="((?:[^"\\]|\\.)*)"(.*)\]$', text, re.MULTILINE)
    assert len(nodes) + len(edges) + 4 == len(text.splitlines())
    return nodes, edges


def test_json_has_the_transitions_that_trace_prints(repl):
    printed, _ = repl(r":trace (\x. (\x. x) 2 + x) 1", ":save t.json")
    saved = json.loads(Path("t.json").read_text(encoding="utf-8"))
    assert saved["status"] == "ok"
    assert [[str(one["step"]), one["rule"]] for one in saved["transitions"]] == [
        line.split()[:2] for line in printed.splitlines()[:-1]
    ]
    inner = saved["transitions"][11]
    assert inner["env"] == [{"name": "x", "value": "2"}]
    assert inner["kont"][0] == {"frame": "PrimK", "context": "□ + x", "env": [{"name": "x", "value": "1"}]}


def test_saving_calls_nothing_shows_no_key_and_stays_where_it_was(repl, serve):
    server = serve([f"a reply with {KEY}"])
    moves = "effect", "next 3", "look", "save t.json", "save t.tex", "look"
    replies = repl("agent a {}", ':step a (a "x")', *moves, options=["--live"])
    assert replies[7].startswith(replies[4]) and len(server.requests) == 1
    saved = json.loads(Path("t.json").read_text(encoding="utf-8"))
    assert saved["status"] == "unfinished" and "main hears a (live)" in str(saved) and KEY not in str(saved)
    assert KEY[-8:] not in Path("t.tex").read_text(encoding="utf-8").replace("\\allowbreak%\n", "")


def test_a_long_trace_says_that_it_is_cut(repl, monkeypatch):
    monkeypatch.setattr("lampi.repl.traces._TRANSITIONS", 50)
    assert "only the first 50 transitions" in repl(":limit 200", r"(\x. x x) (\x. x x)", ":save t.json")[2]
    assert json.loads(Path("t.json").read_text(encoding="utf-8"))["status"] == "cut"


def test_a_text_is_no_command_in_latex(repl):
    repl(AWKWARD, ":save t.tex")
    body = Path("t.tex").read_text(encoding="utf-8").partition("\\raggedright")[2].replace("\\allowbreak%\n", "")
    assert set(re.findall(r"\\([a-z]+)", body)) == {"lampistep", "langle", "rangle", "symbol", "lampichar", "end"}
    assert not set("%&#_^~") & set(body) and r"\symbol{92}{}input" in body and r"\lampichar{4E2D}" in body


def test_a_reduction_graph_has_every_order_and_marks_the_strategy(cli):
    Path("t.lampi").write_text(TWO_WAYS)
    for strategy, bold in ("normal", 3), ("applicative", 2):
        result = cli("normalize", "t.lampi", "--strategy", strategy, "--dot", "t.dot")
        nodes, edges = graph("t.dot")
        assert result.stdout == "z z\n" and (len(nodes), len(edges)) == (6, 7)
        assert [label for label, style in nodes if "peripheries" in style] == [r"z z\l"]
        assert sum("penwidth" in style for *_, style in edges) == bold


def test_a_graph_joins_terms_that_differ_in_bound_names_and_stops_if_endless(repl, monkeypatch):
    monkeypatch.setattr("calculus.reduction.graph.MAX_TERMS", 20)
    loop, grows = r":normalize (\x. x x) (\y. y y)", r":normalize (\x. x x x) (\x. x x x)"
    replies = repl(":limit 100", loop, ":save loop.dot", grows, ":save grows.dot")
    assert [edge[:2] for edge in graph("loop.dot")[1]] == [("0", "0")]
    assert "goes on past" in replies[4] and "dashed" in graph("grows.dot")[0][-1][1]


def test_a_text_is_no_escape_in_graphviz(repl):
    repl(r':normalize "\\N &lt; \"]"', ":save t.dot")
    assert graph("t.dot")[0] == [(r"\"\\\\N &amp;lt; \\\"]\"\l", ", peripheries=2")]


def test_the_states_of_a_search_show_each_outcome_and_the_moves_to_it(cli):
    Path("p.lampi").write_text("shared n = 0\nlet main = racy (write n 1 | if read n == 1 then nu c. c?(m). m else ())")
    result = cli("verify", "p.lampi", "--json", "--dot", "p.dot")
    nodes, edges = graph("p.dot")
    assert json.loads(result.stdout)["verdict"] == "deadlock"
    assert sorted(node for node in nodes if "peripheries" in node[1]) == [
        (r"deadlock\l", ", peripheries=2, color=red"),
        (r"gives [null, null]\ln = 1\l", ", peripheries=2"),
    ]
    assert {r"branch 2 reads 0 from n\l", r"branch 2 reads 1 from n\l"} <= {label for _, _, label, _ in edges}


def test_a_search_marks_its_traps_and_what_it_left_out(repl):
    spin = "nu c. let rec f x = (c!(x); f x) in let rec g x = c?(y). g y in (f 1 | g 1)"
    repl(f":verify {spin}", ":save spin.dot")
    assert any(style == ", color=red" for _, style in graph("spin.dot")[0])
    wide = load("shared n = 0\nlet main = racy (pmap (\\i. write n (2 * read n + i)) [1, 2, 3, 4, 5])")
    assert "unfinished" in {place.kind for place in chart(wide).places}


def test_a_wrong_name_overwrites_nothing(cli, repl):
    Path("p.lampi").write_text("let main = 1")
    for command in "verify", "normalize":
        assert "must end in .dot" in cli(command, "p.lampi", "--dot", "p.lampi").output
    replies = repl(":save a.dot", "1", ":save p.lampi", ":save nowhere/t.json")
    assert "no graph yet" in replies[0] and "must end in" in replies[2] and "cannot write" in replies[3]
    assert Path("p.lampi").read_text() == "let main = 1"
