"""lampi beside its peers. `python -m benchmarks` measures everything; docs/performance.md has the method."""
