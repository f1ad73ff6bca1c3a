"""A function that is named in a text is checked like any other, when an object is handed on to it."""

import lampi
from lampi import Tool
from tests.runtime.test_handing import is_dear, make


def test_a_step_that_is_named_by_its_module_gets_no_object_that_was_validated_twice():
    team = Tool("make", make) >> Tool("dear", f"{is_dear.__module__}:is_dear", takes="{cents: Int}", returns="Bool")
    assert "would reach `is_dear` with another value" in team.run("x").error.message


def test_nor_does_a_tool_whose_function_is_named_by_a_constant():
    source = """
let name = "dear"
tool make : () -> {cents: Int} { python: "make" }
tool dear : {cents: Int} -> Bool { python: name }
let main = dear (make ())
"""
    result = lampi.run(source, tools={"make": make, "dear": is_dear})
    assert "would reach `is_dear` with another value" in result.error.message
