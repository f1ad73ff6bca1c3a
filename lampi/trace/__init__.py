"""Looking at a run: a timeline to move along, its states in words, and a page that shows them."""

from lampi.trace.notebook import Trace, result_html

__all__ = ["Trace", "result_html"]
