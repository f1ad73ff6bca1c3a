"""What a fatal error leaves in the store."""

import pytest

import lampi

PROGRAM = """
agent a {{}}
shared x = 0
shared y = ""
let fatal n = {error}
let main = write x 1; (write x 2 | write y (a "early")); {group}
"""
ERRORS = {"config": "agent hot { temperature: 100 + n }; ()", "limit": "range 0 (n * 100000000); ()"}
GROUPS = [
    '(write x 3; write x 4 | write y "late"; fatal 1)',
    '(fatal 1 | (write x 3 | write y (a "late")); write x 4)',
    'nu c. try (write x 3; c!(1); write x 4 | c?(n). write y (a "late"); fatal n) catch _ -> ((), ())',
]


@pytest.mark.parametrize("kind", ERRORS)
@pytest.mark.parametrize("group", GROUPS)
@pytest.mark.parametrize("options", [{}, {"overlap": False}, {"engine": "recursive"}], ids=str)
def test_every_schedule_leaves_the_store_from_before_the_branches(kind, group, options):
    source = PROGRAM.format(error=ERRORS[kind], group=group)
    assert lampi.check(source).confluent
    for seed in (None, *range(6)):
        result = lampi.run(source, simulate=True, seed=seed, journal=False, **options)
        assert (result.error.kind, result.store) == (kind, {"x": 2, "y": "a(early)"})


def test_outside_any_branch_every_write_is_kept():
    source = PROGRAM.format(error=ERRORS["config"], group="write x 3; fatal 1")
    assert lampi.run(source, simulate=True).store == {"x": 3, "y": "a(early)"}
