"""Hypothesis strategies for terms, values and whole programs."""
