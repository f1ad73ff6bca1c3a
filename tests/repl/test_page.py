"""The page, in a real browser that is offline."""

import json
import re
from pathlib import Path

import pytest

import lampi
from lampi.trace import Trace
from tests.servers.documents import image
from tests.servers.provider import KEY, Say

EXAMPLES = Path(__file__).parents[2] / "examples"
MARKUP = """</script><img src=x onerror="document.title='run'"><b id=bold>$&</b><!-- {data} \u2028 🙂"""


@pytest.mark.browser
def test_lanes_arrows_calls_and_the_slider(cli, serve, visit):
    server = serve(lambda seen: Say(f"{MARKUP} {len(seen.text)}", usage=(1000, 200, 0, 0)))
    result = lampi.run(EXAMPLES / "research.lampi", "tides")
    assert cli("trace", "--html", "run.html").exit_code == 0
    tab = visit("run.html")
    assert tab.locator(".head b").all_inner_texts() == ["main", "branch 1", "branch 2"]
    assert [tab.locator(kind).count() for kind in ("path.message", ".card.ask", ".card.answer")] == [2, 5, 5]

    bodies = []
    for index in range(5):
        tab.locator(".card.answer").nth(index).click()
        bodies.append(json.loads(tab.locator("#call .body").text_content()))
        assert tab.locator("#call .answer").text_content().startswith(MARKUP)
        assert "1 call, 1,000 tokens in, 200 out, $" in tab.locator("#call").inner_text()
    sent = [seen.body for seen in server.requests]
    assert sorted(bodies, key=lambda body: str(body["messages"])) == sorted(
        sent, key=lambda body: str(body["messages"])
    )
    assert tab.locator("img, #bold").count() == 0 and result.run in tab.title()

    tab.locator("#slider").fill("0")
    assert tab.locator("#count").inner_text().startswith("step 0 of") and tab.locator(".card:not(.future)").count() == 0
    tab.keyboard.press("ArrowRight")
    assert tab.locator("#count").inner_text().startswith("step 1 of")
    tab.keyboard.press("Shift+ArrowRight")
    assert re.search(r"branch 1 · \w+", tab.locator("#state h2").inner_text())
    assert tab.locator("#state mark").inner_text() == "research topic findings"
    assert '"tides"' in tab.locator("#state").inner_text()


@pytest.mark.browser
def test_a_deadlock_saved_from_the_prompt(repl, visit):
    repl(f":load {EXAMPLES / 'faulty/deadlock.lampi'}", ":verify", ":save stuck.html")
    tab = visit("stuck.html")
    assert tab.locator("#status").inner_text() == "deadlock"
    assert tab.locator(".card.fault span").all_inner_texts()[:2] == ["to receive on prices", "to receive on offers"]
    tab.locator("#state button", has_text="2").click()
    assert tab.locator("#state mark").first.inner_text().startswith("offers?(bid)")


@pytest.mark.browser
def test_each_copy_of_a_server_has_a_lane(repl, visit):
    repl(":step nu s. nu r. (!s?(n). r!(n) | s!(one_of [7]); select r?(x) -> x, r!(0) -> 0 end)", "c", ":save s.html")
    tab = visit("s.html")
    assert tab.locator("#status").inner_text() == "ok"
    assert tab.locator(".card.message span").all_inner_texts() == ["7", "7"]
    assert "picks 7" in tab.locator(".card.note").all_inner_texts()[0]


@pytest.mark.browser
def test_a_wide_and_long_run_draws_only_what_is_in_view(repl, visit):
    repl("agent a {}", r"pmap (\n. a n) (range 0 3000)", ":save wide.html")
    tab = visit("wide.html")
    assert "the slider has one step in" in tab.locator("#facts").inner_text() and tab.locator("*").count() < 500
    tab.locator("#slider").fill(str(int(tab.locator("#slider").get_attribute("max")) // 4))
    assert 0 < tab.locator(".card").count() < 100 and tab.locator(".head.moving").count() == 1


@pytest.mark.browser
def test_a_result_and_its_trace_in_a_notebooks_page(visit):
    result = lampi.run("agent a {}\nlet main x = a x", MARKUP, simulate=True, journal=True)
    Path("cell.html").write_text(f"<!doctype html><meta charset=utf-8>{result._repr_html_()}", encoding="utf-8")
    tab = visit("cell.html")
    assert tab.locator("pre").text_content() == result.value and tab.locator("img, #bold").count() == 0
    tab.locator("summary").click()
    tab.frame_locator("iframe").locator(".card.ask").click()
    assert MARKUP in tab.frame_locator("iframe").locator("#call").text_content()


def test_the_page_holds_no_key_and_no_markup_of_a_models(serve):
    serve([f"{MARKUP} {KEY}"])
    html = Trace(lampi.run('agent a {}\nlet main = a (a "x")')).html()
    assert KEY not in html and "<img" not in html and html.count("</script>") == 2


def test_a_long_conversation_is_not_repeated_in_each_request(serve):
    serve(lambda seen: f"{len(seen.turns)} " + "x" * 5000)
    source = 'agent a {{}}\nlet main = length (fold (\\past n. past ++ (converse a past).messages ++ [user_says "on"]) [user_says "go"] (range 0 {}))'  # noqa: E501
    short, long = (len(Trace(lampi.run(source.format(turns), budget=99)).html()) for turns in (15, 30))
    assert long < 2.3 * short


@pytest.mark.browser
def test_a_call_shows_its_files(serve, visit):
    serve()
    files = [lampi.File.from_bytes(image(60, 50), "a.png"), lampi.File.from_bytes(MARKUP.encode(), "<b>.txt")]
    Path("run.html").write_text(Trace(lampi.run("agent a {}\nlet main x = a x", files)).html(), encoding="utf-8")
    tab = visit("run.html")
    tab.locator(".card.ask").click()
    assert [facts.split(" · ")[:2] for facts in tab.locator("#call .file").all_inner_texts()] == [
        ["a.png", "image/png"],
        ["<b>.txt", "text/plain"],
    ]
    assert tab.locator("#call img").evaluate("picture => picture.decode().then(() => picture.naturalWidth)") == 60
    assert MARKUP in tab.locator("#call").text_content() and "a file, left out" in tab.locator(".body").text_content()
