"""Looking at a run: a timeline to move along, its states in words, and a page that shows them."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lampi.api_result import Result


def result_html(result: "Result") -> str:
    """For a notebook: how a run ended and, if it was recorded, its page."""
    from lampi.trace.notebook import result_html

    return result_html(result)
