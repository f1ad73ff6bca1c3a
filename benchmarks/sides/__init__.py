"""The same works, once for each system. A work takes its size, checks its own result, and gives its figures."""
