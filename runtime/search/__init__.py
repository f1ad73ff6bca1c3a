"""The two tools of `std/search`. Programs, and the records of runs, name them as `runtime.search:find_…`."""

from runtime.search.documents import find_passages
from runtime.search.web import find_pages

__all__ = ["find_pages", "find_passages"]
