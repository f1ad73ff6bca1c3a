"""Who has a run: locks by name, any number of them on one open file.

A name stands for one byte of the file, and the system locks that byte for this process. It lets go when the process
dies, however that happens, so a lock that can be taken means that nobody is at work. The system does not tell threads
apart, so the names that this process holds are kept here as well.

A process must open the file only once, since closing any handle on it drops all the process's locks.
"""

import errno
import os
import sys
import threading
import time
from hashlib import blake2b
from pathlib import Path

_PAUSE = 0.01  # seconds between two tries

if sys.platform == "win32":
    import msvcrt

    def _set(file: int, byte: int, locked: bool) -> None:
        os.lseek(file, byte, os.SEEK_SET)
        msvcrt.locking(file, msvcrt.LK_NBLCK if locked else msvcrt.LK_UNLCK, 1)

else:
    import fcntl

    def _set(file: int, byte: int, locked: bool) -> None:
        fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB if locked else fcntl.LOCK_UN, 1, byte)


class Locks:
    def __init__(self, path: Path) -> None:
        self._file = os.open(path, os.O_RDWR)
        self._held: set[str] = set()
        self._mutex = threading.Lock()

    def take(self, name: str, patience: float = 0.5) -> bool:
        """False if another has it for `patience` seconds. One who only asks `is_taken` has it for a moment."""
        deadline = time.monotonic() + patience
        while not self._try_to_take(name):
            if time.monotonic() >= deadline:
                return False
            time.sleep(_PAUSE)
        return True

    def release(self, name: str) -> None:
        with self._mutex:
            self._held.discard(name)
            _set(self._file, _byte(name), False)

    def is_taken(self, name: str) -> bool:
        if not self._try_to_take(name):
            return True
        self.release(name)
        return False

    def is_ours(self, name: str) -> bool:
        return name in self._held

    def forget(self) -> None:
        """In the child of a `fork`, which gets none of its parent's locks."""
        self._held, self._mutex = set(), threading.Lock()

    def close(self) -> None:
        os.close(self._file)

    def _try_to_take(self, name: str) -> bool:
        with self._mutex:
            if name in self._held:
                return False
            try:
                _set(self._file, _byte(name), True)
            except OSError as problem:
                if problem.errno in (errno.EACCES, errno.EAGAIN):
                    return False
                raise
            self._held.add(name)
            return True


def _byte(name: str) -> int:
    return int.from_bytes(blake2b(name.encode(), digest_size=6).digest())
