"""Reduction by substitution. It shares no code with the machine, so each can be tested against the other."""
