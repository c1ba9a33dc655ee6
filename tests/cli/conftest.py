import os
import pty
import subprocess
import sys
from contextlib import suppress

import published
import pytest

COMMAND = [sys.executable, "-m", "tokenloom"]


@pytest.fixture
def gpt2():
    return published.path("gpt2")


@pytest.fixture
def start():
    """Starts the command, with pipes for the streams that are not named."""

    def started(*arguments, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen([*COMMAND, *map(str, arguments)], **pipes | options)

    return started


@pytest.fixture
def tokenloom(start):
    """Runs the command, and gives its stdout if it is to succeed, or else its stderr."""

    def finished(*arguments, stdin=b"", exits=0, warns=False, **options):
        process = start(*arguments, **options)
        out, err = process.communicate(stdin)
        assert process.returncode == exits, err.decode()
        assert b"Traceback" not in err
        assert bool(err) == bool(exits or warns), err.decode()
        assert not (exits and out)
        return (err or out).decode()

    return finished


@pytest.fixture
def on_terminal(start):
    """Runs the command with one stream on a terminal, and gives what that terminal was sent."""

    def sent(stream, *arguments):
        ours, theirs = pty.openpty()
        environment = os.environ | {"TERM": "xterm-256color", "COLUMNS": "80"}
        environment.pop("NO_COLOR", None)
        with start(*arguments, env=environment, **{stream: theirs}) as process:
            os.close(theirs)
            shown = b""
            # Linux reports the end of a terminal's output as an error.
            with suppress(OSError):
                while block := os.read(ours, 4096):
                    shown += block
            os.close(ours)
        assert process.returncode == 0, shown
        return shown.decode()

    return sent
