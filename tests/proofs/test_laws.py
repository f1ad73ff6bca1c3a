import json
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import reject

from calculus.program import load
from cek.simulation import finish
from lampi.cli import main
from lampi.laws import LAWS
from lampi.viewer.timeline import Timeline
from lampi.viewer.views import rule_of
from proofs.laws import Law
from proofs.laws.census import census


@pytest.mark.parametrize("name", LAWS)
def test_a_law_holds_and_a_false_claim_is_refuted(name):
    law = LAWS[name]
    evidence = law.test(examples=40, shrink=False)
    assert law.verdict(evidence) == ("refuted" if law.false else "holds"), evidence.counterexample


def test_the_command_shows_a_small_program_that_refutes_disjoint_writes():
    done = CliRunner().invoke(main, ["laws", "disjoint-writes", "--json"])
    [law] = json.loads(done.output)["laws"]
    assert (done.exit_code, law["verdict"]) == (0, "refuted")
    source = law["counterexample"].split("#")[0]
    assert load(source).main and "racy" in source and len(source) < 120


def test_the_command_names_the_nearest_law():
    done = CliRunner().invoke(main, ["laws", "church-roser"])
    assert (done.exit_code, done.stderr.splitlines()[-1]) == (2, "hint: did you mean `church-rosser`?")


def test_a_crash_breaks_a_law_and_an_empty_search_proves_nothing():
    crashes, skips = Law(lambda data: 1 / 0), Law(lambda data: reject())
    assert crashes.verdict(crashes.test(5)) == "broken"
    assert skips.verdict(skips.test(5)) == "untested"


def test_generated_programs_really_use_every_feature():
    shares = census(600)
    assert min(shares.values()) > 0
    assert min(shares[name] for name in ("parallel branches", "a receive", "a shared cell, in a branch")) > 0.1


EVERY_FORM = """
agent a { system: "" }
tool t : Text -> Text { python: "t" }
agent b { tools: [t] }
shared s = {k: -id 1}
let main = nu(c, 2). c!(1); c?(x). c!(x); select c?(y) -> close c, c?(y) -> () end;
  update s (\\r. {r with k: r.k + 1}); write s (read s);
  (Y_1 (\\again. again >> id) [1] | case f"{a 1}" of _ -> 0 end); racy (1 | 2 | 3);
  try (if true then fail "" else ()) catch _ -> (); try 1 catch _ -> 2; (\\(p, _). p) (t "x", b "x");
  nu(e, 1). select e!(one_of [1]) -> () end; (!e?(_). ());
  try timeout 1 (\\_. nu d. d?(_). ()) catch _ -> ()
"""


def rules_taken(source):
    timeline = Timeline(load(source).term())
    assert finish(timeline).status == "ok"
    names = set()
    for position in range(timeline.frontier):
        timeline.goto(position)
        names.add(rule_of(timeline))
    return names


def test_the_manual_names_every_law_and_every_rule():
    rules = rules_taken(EVERY_FORM)
    assert len(rules) > 55
    docs = Path(__file__).parents[2] / "docs"
    manual = "".join((docs / page).read_text(encoding="utf-8") for page in ("semantics.md", "testing.md"))
    assert [name for name in (*LAWS, *rules) if f"`{name}`" not in manual] == []
