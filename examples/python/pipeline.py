"""Agents and Python functions in one pipeline. Remove `simulate` to call a model."""

from lampi import Guard, If, Lam, Pair


def joined(halves: tuple[str, str]) -> str:
    return "\n\n".join(halves)


both_sides = Pair(Lam("pro", "Argue for it."), Lam("con", "Argue against it."))
shorten = If(lambda text: len(text) > 2000, Lam("cutter", "Halve this text."))
verdict = Guard(Lam("judge", "Give a verdict in one line."), lambda line: len(line) < 300, retry=2)

team = both_sides >> joined >> shorten >> verdict

print(team.source())
print(team("A four-day week", simulate=True))
