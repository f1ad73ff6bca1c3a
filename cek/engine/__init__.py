"""The engines. Each runs one process up to its next visible operation, and leaves that to the scheduler."""
