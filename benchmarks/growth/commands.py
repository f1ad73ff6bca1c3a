"""Each command, on programs that grow in turns, branches, list length or source size."""

from collections.abc import Callable
from pathlib import Path

from benchmarks.growth import Case, Job, command, report, saved
from benchmarks.work import expect

_AGENT = 'agent a { system: "Answer." }\n'


def _file(source: str) -> str:
    return saved("program.lampi", source)


def _turns(n: int) -> str:
    return f'{_AGENT}let main = Y_{n} (\\again k. if a k == "" then k else again (k + 1)) 0'


def _definitions(n: int) -> str:
    """Each uses the one before."""
    steps = [
        f"let f{i} r = case f{i - 1} r of s -> if s.k < 0 then r else {{s with k: s.k + 1}} end"
        for i in range(1, n + 1)
    ]
    return "\n".join(["let f0 r = r", *steps, f'let main = (f{n} {{k: 0, note: ""}}).k'])


def _lets(n: int) -> str:
    lets = "".join(f'let x{i + 1} = if a {i} == "" then x0 else x{i} + 1 in\n' for i in range(n))
    return f"{_AGENT}let main = let x0 = 0 in\n{lets}x{n}"


def _branches(n: int) -> str:
    return f"{_AGENT}let main = length (pmap (\\i. a (a i)) (range 0 {n}))"


def _limited(n: int) -> str:
    return f"{_AGENT}let main = length (pmap_limit 8 a (range 0 {n}))"


def _overlapped(n: int) -> str:
    return f'{_AGENT}let main = length (filter (\\text. text != "") (map (a >> a) (range 0 {n})))'


def _lists(n: int) -> str:
    return f"""let xs = sort (map hash (reverse (range 0 {n})))
    let pairs = zip xs (split "," (join "," (map show xs)))
    let main = sum (flatten (map (\\(x, text). if number text == x then [1] else []) pairs))"""


def _literal(n: int) -> str:
    return f"let main = length [{', '.join(f'{{id: {i}, tags: [{i}, 0]}}' for i in range(n))}]"


def _messages(n: int) -> str:
    return f"""{_AGENT}shared seen = 0
    let main = nu(c, 4).
      (map (\\i. c!(a i)) (range 0 {n}); close c | serve c (\\_. update seen (\\k. k + 1))); read seen"""


def _ring(n: int) -> str:
    return f"""let pipes = map (\\_. nu c. c) (range 0 {n + 1})
    let hop i = (at i pipes)?(k). (at (i + 1) pipes)!(k + 1)
    let main = let (_, _, k) = (pmap hop (range 0 {n}) | (at 0 pipes)!(0) | (at {n} pipes)?(k). k) in k"""


def _senders(n: int) -> str:
    return f"let main = nu c. snd (pmap (\\_. c!(1)) (range 0 {n}) | sum (map (\\_. c?(k). k) (range 0 {n})))"


def _cells(n: int) -> str:
    return f"let main = let cells = map ref (range 0 {n}) in pmap (\\c. write c 1) cells; sum (map read cells)"


def _caught(n: int) -> str:
    return f'let main = sum (pmap (\\i. try timeout 60 (\\_. fail "no") catch _ -> 1) (range 0 {n}))'


def _tool_calls(n: int) -> str:
    return f'tool up : Int -> Int {{ python: "operator:abs", readonly: true }} let main = length (map up (range 0 {n}))'


def _run(program: Callable[[int], str], *options: str) -> Callable[[int], Job]:
    def prepare(n: int) -> Job:
        file = _file(program(n))
        return lambda: expect(report("run", file, "--simulate", *options)["value"], n)

    return prepare


def _check(program: Callable[[int], str]) -> Callable[[int], Job]:
    def prepare(n: int) -> Job:
        file = _file(program(n))
        return lambda: expect(report("check", file)["type"], "Number")

    return prepare


def _verify(program: Callable[[int], str]) -> Callable[[int], Job]:
    def prepare(n: int) -> Job:
        file = _file(program(n))
        return lambda: expect([outcome["value"] for outcome in report("verify", file, "--all")["outcomes"]], [n])

    return prepare


def _plain_turns(n: int) -> str:
    return f"{_AGENT}let main = Y_{n} (\\again k. a k; again (k + 1)) 0"


def _input(n: int) -> Job:
    file = _file('let main text = length (split "\\n" text) - 1')
    lines = saved("input.txt", "A line of the input.\n" * n)
    return lambda: expect(report("run", file, "--input-file", lines)["value"], n)


def _test(n: int) -> Job:
    file = _file("claim twice xs = reverse (reverse (map (\\x. x + 1) xs)) == map (\\x. x + 1) xs\nlet main = ()")
    return lambda: expect(report("test", file, "--examples", str(n))["status"], "ok")


def _laws(n: int) -> Job:
    return lambda: expect(report("laws", "engines", "--examples", str(n))["status"], "ok")


def _normalize(n: int) -> Job:
    file = _file(f"(\\n f x. f (n f x)) (\\f x. {'f (' * (n - 1)}x{')' * (n - 1)})")
    return lambda: expect(command("normalize", file).count("f"), n + 1)


def _source(n: int) -> Job:
    file = saved("team.yml", "type: chain\nagents:\n" + "".join(f"  m{i}: {{systemPrompt: Act.}}\n" for i in range(n)))
    return lambda: expect(command("source", file).count("Act."), n)


def _recorded(source: str, *options: str, status: int = 0) -> str:
    return str(report("run", _file(source), "--simulate", *options, status=status)["run"])


def _replay(program: Callable[[int], str]) -> Callable[[int], Job]:
    def prepare(n: int) -> Job:
        run = _recorded(program(n))
        return lambda: expect(report("replay", run)["value"], n)

    return prepare


def _resume(n: int) -> Job:
    gate = 'tool gate : Int -> Int { python: "operator:abs", approval: true }\n'
    run = _recorded(
        gate + _turns(n).replace("let main =", "let turns =") + "\nlet main = gate turns", "--real-tools", status=3
    )
    return lambda: expect(report("resume", run, "--approve")["value"], n)


def _fork(n: int) -> Job:
    run, file = _recorded(_turns(n)), _file(_turns(n + 1))
    return lambda: expect(report("run", file, "--simulate", "--fork", run)["value"], n + 1)


def _repl(n: int) -> Job:
    typed = "let x0 = 0\n" + "".join(f"let x{i + 1} = x{i} + 1\n" for i in range(n)) + f'f"total {{x{n}}}"\n'
    return lambda: expect(f"total {n}" in command("repl", typed=typed), True)


def _trace(program: Callable[[int], str]) -> Callable[[int], Job]:
    def prepare(n: int) -> Job:
        run = _recorded(program(n))
        return lambda: expect(report("trace", run, "--check")["conflicts"], [])

    return prepare


def _page(program: Callable[[int], str]) -> Callable[[int], Job]:
    def prepare(n: int) -> Job:
        run, page = _recorded(program(n)), Path(saved("page.html", ""))

        def job() -> None:
            command("trace", run, "--html", str(page))
            expect(f"a({n - 1})" in page.read_text(encoding="utf-8"), True)

        return job

    return prepare


def _runs(n: int) -> Job:
    def count() -> int:
        return len(report("runs", "--all")["runs"])

    before = count()
    for _ in range(n - before):
        _recorded(_turns(1))
    return lambda: expect(count(), max(n, before))


_COMMANDS: dict[str, tuple[int, str, Callable[[int], Job]]] = {
    "`run`, a loop": (30, "turns", _run(_turns)),
    "`run --engine recursive`": (30, "turns", _run(_turns, "--engine", "recursive")),
    "`run --seed`": (30, "branches", _run(_branches, "--seed", "1")),
    "`run`, `pmap`": (30, "branches", _run(_branches)),
    "`run`, `pmap_limit`": (30, "branches", _run(_limited)),
    "`run`, an overlapped `map`": (30, "items", _run(_overlapped)),
    "`run`, lists and texts": (100, "items", _run(_lists)),
    "`run`, a buffered channel": (30, "messages", _run(_messages)),
    "`run`, a line of processes": (30, "processes", _run(_ring)),
    "`run`, one channel": (30, "senders", _run(_senders)),
    "`run`, a cell for each branch": (30, "branches", _run(_cells)),
    "`run`, timeouts and failures": (30, "branches", _run(_caught)),
    "`run`, a Python tool": (30, "calls", _run(_tool_calls)),
    "`run`, definitions": (10, "lines", _run(_definitions)),
    "`run`, nested `let`s": (10, "lines", _run(_lets)),
    "`run`, a written list": (20, "records", _run(_literal)),
    "`run --input-file`": (1000, "lines", _input),
    "`run --fork`": (30, "turns", _fork),
    "`check`, definitions": (10, "lines", _check(_definitions)),
    "`check`, nested `let`s": (10, "lines", _check(_lets)),
    "`check`, a written list": (20, "records", _check(_literal)),
    "`check`, a line of processes": (30, "processes", _check(_ring)),
    "`check`, a cell for each branch": (30, "branches", _check(_cells)),
    "`verify --all`, a loop": (10, "turns", _verify(_plain_turns)),
    "`verify --all`, `pmap`": (5, "branches", _verify(_branches)),
    "`verify --all`, a buffered channel": (5, "messages", _verify(_messages)),
    "`verify --all`, a line of processes": (4, "processes", _verify(_ring)),
    "`test`": (2, "examples", _test),
    "`laws engines`": (5, "examples", _laws),  # with fewer, the first and trivial example would set the time
    "`normalize`": (30, "applications", _normalize),
    "`source`": (4, "agents", _source),
    "`replay`, a loop": (30, "turns", _replay(_turns)),
    "`replay`, `pmap`": (30, "branches", _replay(_branches)),
    "`resume`": (30, "turns", _resume),
    "`repl`, definitions": (3, "inputs", _repl),
    "`trace --check`, a loop": (30, "turns", _trace(_turns)),
    "`trace --check`, `pmap`": (30, "branches", _trace(_branches)),
    "`trace --html`, a loop": (10, "turns", _page(_turns)),
    "`trace --html`, `pmap`": (10, "branches", _page(_branches)),
    "`runs --all`": (2, "runs", _runs),
}


CASES = {name: Case(usual, counted, {"CPU time": prepare}) for name, (usual, counted, prepare) in _COMMANDS.items()}
