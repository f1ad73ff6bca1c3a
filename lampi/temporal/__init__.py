"""Runs on Temporal, from the client's side."""
