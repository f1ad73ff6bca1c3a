"""Recorded runs, made again: to replay one, to resume it, or to reuse its answers in a fork."""
