"""No key of the environment is written to the journal. A stand-in takes its place."""

from runtime.journal.packer import json_bytes
from runtime.keys import secrets


class Mask:
    """For the rows of one run. No model can guess a stand-in, since it holds the end of the run's id."""

    def __init__(self, run: str) -> None:
        self._ending = f" {run[-8:]}]".encode()
        self._stand_ins = {_as_in_a_row(key): _as_in_a_row(f"[{name} {run[-8:]}]") for key, name in secrets().items()}

    def hide(self, row: bytes) -> bytes:
        for key, stand_in in self._stand_ins.items():
            row = row.replace(key, stand_in)
        return row

    def is_in(self, row: bytes) -> bool:
        return self._ending in row

    def reveal(self, row: bytes) -> bytes:
        for key, stand_in in self._stand_ins.items():
            row = row.replace(stand_in, key)
        return row


def _as_in_a_row(text: str) -> bytes:
    return json_bytes(text)[1:-1]
