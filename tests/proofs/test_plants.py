import ast
import runpy
from pathlib import Path

import pytest

from lampi.laws import LAWS

SCRIPT = runpy.run_path(str(Path(__file__).parents[2] / "scripts/plant_bugs.py"))


@pytest.mark.parametrize("plant", SCRIPT["PLANTS"], ids=lambda plant: plant.bug)
def test_a_plant_still_applies(plant):
    assert ast.parse(plant.applied())
    assert not LAWS[plant.law].false


def test_a_planted_bug_is_caught_in_a_copy(capsys):
    assert SCRIPT["main"](["captures a variable"]) == 0
    assert capsys.readouterr().out.endswith("1 of 1 caught\n")
