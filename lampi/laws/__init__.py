"""Every law: those of `proofs.laws`, and those that need the runtime, which `proofs` may not import."""

from lampi.laws.running import real_answers, real_runs, real_stories
from proofs import laws

LAWS = laws.LAWS | {law.name: law for law in map(laws.Law, (real_runs, real_answers, real_stories))}
