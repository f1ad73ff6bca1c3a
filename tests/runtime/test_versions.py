"""Which edits to a tool's function a fork notices, and which it need not."""

import sys
from enum import Enum
from functools import partial
from logging import Logger
from operator import methodcaller
from tempfile import TemporaryDirectory

import pytest
from pydantic import BaseModel

import lampi

SOURCE = 'tool f : Int -> Int { python: "f", readonly: true }\nlet main = f 1'
MODULE = """
import collections, enum, functools, logging, re, sqlite3, string, typing
import helpers
RATE, TABLE, PATTERN = 2, {"a": [1, {2}]}, re.compile("a+")
calls = 0
def helper(n):
    return n + 10
class Shop:
    tax = 3
    def __init__(self, fee):
        self.fee = fee
    def price(self, n):
        return n * 4 + self.fee
shop = Shop(5)
def make(step):
    return lambda n: n + step
stepper, bound = make(6), functools.partial(pow, 7)
@functools.cache
def cached(n):
    return n + 8
class Size(enum.Enum):
    BIG = "big"
    def fee(self):
        return 15
class Point(typing.NamedTuple):
    x: int
    def moved(self):
        return self.x + 16
@functools.singledispatch
def shown(value):
    return ""
shown.register(int, lambda n: n + 17)
SIZE, POINT, STOCK, LETTER = Size.BIG, Point(1), collections.defaultdict(lambda: 18), string.Template("Dear $x")
log, db = logging.getLogger("shop"), sqlite3.connect(":memory:")
db.close()
def f(n, extra=9):
    global calls
    import late
    from later import part
    calls += 1
    open("calls", "a").write(".")
    # a comment
    used = RATE, TABLE, PATTERN, helper, shop, stepper, bound, cached, helpers.deep, late
    also = SIZE, POINT, shown, STOCK, LETTER, log, db
    return sum(1 for _ in used) + (n in {"x", "y", 0})
def unused():
    return 11
"""


@pytest.fixture
def runs_again(write, tmp_path):
    """Whether a fork calls `f` once more, after an edit."""

    def run(old="", new="", **options):
        sys.path.insert(0, str(tmp_path))
        for name, text in ("helpers", "def deep():\n    return 12\n"), ("late", "LATE = 13\n"):
            write(f"{name}.py", text.replace(old, new))
            sys.modules.pop(name, None)
        write("later/part.py", "PART = 14\n".replace(old, new))
        names = {"__name__": "shop"}
        exec(compile(MODULE.replace(old, new), "shop.py", "exec"), names)
        assert lampi.run(SOURCE, tools={"f": names["f"]}, **options).ok

    def runs_again(old, new):
        run()
        run(old, new, fork="last")
        return (tmp_path / "calls").read_text() == ".."

    dont_write, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    yield runs_again
    sys.dont_write_bytecode = dont_write
    for name in ("helpers", "late", "later", "later.part"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize(
    "old",
    [
        "sum(1",
        "= 2",
        "{2",
        "+ 10",
        "tax = 3",
        "* 4",
        "Shop(5",
        "make(6",
        "pow, 7",
        "+ 8",
        "=9",
        "n 12",
        "= 13",
        "= 14",
        '"a+',
        "n 15",
        "+ 16",
        "+ 17",
        ": 18",
        "Dear",
    ],
)
def test_an_edit_to_anything_that_the_function_uses_is_noticed(runs_again, old):
    assert runs_again(old, old + "0")


@pytest.mark.parametrize(
    ("old", "new"),
    [("a comment", "another\n    # comment"), ("return 11", "return 0"), ("calls = 0", "\n\ncalls = 5")],
)
def test_comments_other_functions_and_its_own_state_are_no_edit(runs_again, old, new):
    assert not runs_again(old, new)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (str.upper, str.title),
        ("<{}>".format, "[{}]".format),
        (methodcaller("center", 9), methodcaller("ljust", 9)),
        (partial(str.__add__, "a"), partial(str.__add__, "b")),
    ],
)
def test_a_function_with_no_code_of_its_own_has_a_version_too(old, new):
    source = 'tool f : Text -> Text { python: "f", readonly: true }\nlet main = f "tides"'
    assert lampi.run(source, tools={"f": old}).value == old("tides")
    assert lampi.run(source, tools={"f": new}, fork="last").value == new("tides")


def test_a_default_of_a_pydantic_model_is_part_of_the_version():
    def function(default):
        class Order(BaseModel):
            size: int = default

        return lambda n: Order().size

    assert lampi.run(SOURCE, tools={"f": function(1)}).value == 1
    assert lampi.run(SOURCE, tools={"f": function(2)}, fork="last").value == 2


def test_a_temporary_folder_or_the_level_of_a_logger_is_no_edit():
    def run(level, **options):
        folder, log = TemporaryDirectory(), Logger("shop", level)
        with folder:
            return lampi.run(SOURCE, tools={"f": lambda n: folder and log.level}, **options).value

    assert run(10) == run(20, fork="last") == 10


def test_a_version_does_not_depend_on_which_tool_met_an_enum_first():
    def run(body, **options):
        size = Enum("Size", ["BIG", "SMALL"])
        big, small = size.BIG, size.SMALL
        tools = {"f": lambda n: big.value, "g": lambda n: small.value}
        source = f'tool f : Int -> Int {{ python: "f" }}\ntool g : Int -> Int {{ python: "g" }}\nlet main = {body}'
        return lampi.run(source, tools=tools, **options).value

    assert run("f 0 + g 0") == run("g 0 + f 0", fork="last") == 3


def test_a_version_is_the_same_in_another_process(spawn, write, tmp_path, monkeypatch):
    write("shop.py", MODULE)
    write("helpers.py", "def deep():\n    return 12\n")
    write("late.py", "")
    write("later/part.py", "")
    write("p.lampi", SOURCE.replace('"f"', '"shop:f"'))
    for seed, more in enumerate([(), ("--fork", "last")]):
        monkeypatch.setenv("PYTHONHASHSEED", str(seed))
        assert spawn("run", "p.lampi", *more).communicate()[0] == "10\n"
    assert (tmp_path / "calls").read_text() == "."
