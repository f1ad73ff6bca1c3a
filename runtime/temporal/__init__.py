"""Runs on Temporal. The workflow holds the machine, the ledger and the policy; activities call models and tools."""
