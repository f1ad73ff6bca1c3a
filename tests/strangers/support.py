"""lampi in a process of its own, where running out of memory or time harms nothing else."""

import os
import subprocess
import sys

ASCII_LOCALE = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
_CAPS = 'ulimit -v 2000000; ulimit -t 120; exec "$@"'  # kilobytes, and seconds of CPU


def python(*arguments, interpreter=sys.executable, input="", **environment):
    command = ["sh", "-c", _CAPS, "sh", interpreter, *arguments]
    environment = {**os.environ, "MALLOC_ARENA_MAX": "2", **environment}
    return subprocess.run(command, input=input, env=environment, capture_output=True, encoding="utf-8", timeout=600)


def lampi(*arguments, **settings):
    done = python("-m", "lampi", *arguments, **settings)
    assert "Traceback" not in done.stderr, done.stderr[-2000:]
    return done
