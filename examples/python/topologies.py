"""Compares four ways to wire five agents. The runs are simulated, and the cost is `check`'s bound."""

from lampi import Chain, FullyConnected, Hierarchy, Lam, Star

TASK = "Plan a footbridge over the river."
experts = [Lam(field, f"You are an expert in {field}.") for field in ("design", "law", "money", "safety", "press")]
design, law, money, safety, press = experts

teams = {
    "chain": Chain(experts),
    "star": Star(design, experts[1:]),
    "fully connected": FullyConnected(experts, rounds=2),
    "hierarchy": Hierarchy(design, [Hierarchy(law, [safety]), Hierarchy(money, [press])]),
}

print(f"{'topology':<16} calls depth  at most")
for name, team in teams.items():
    result = team(TASK, simulate=True)
    print(f"{name:<16} {result['calls']:>5} {result['depth']:>5}  ${team.check(TASK).cost.usd:.3f}")
