"""Takes programs of the sizes that docs/limits.md promises through everything. Run as a script, with their names."""

import sys

import lampi
from calculus.syntax.printer import show_program
from lampi.files import program_of

PROGRAMS = {
    "stages": ("let next x = x + 1\nlet main = (" + " >> ".join(["next"] * 10_000) + ") 0", 10_000),
    "lets": ("let x0 = 0 in " + "".join(f"let x{n + 1} = x{n} + 1 in " for n in range(2000)) + "x2000", 2000),
    "items": (str([*range(100_000)]), [*range(100_000)]),
}

for name in sys.argv[1:]:
    source, value = PROGRAMS[name]
    program = program_of(source)
    assert lampi.check(program).confluent
    assert lampi.run(program, engine="recursive", untyped=True, journal=False).value == value
    assert lampi.run(program).value == value
    assert lampi.replay().value == value
    assert lampi.verify(program).verdict == "confluent"
    assert "".join(source.split()) in "".join(show_program(program.declarations).split())
    print(name)
