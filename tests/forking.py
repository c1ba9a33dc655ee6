"""Real processes of the command, forked from one that has done the slow imports.

They share its seed for hashing strings, and end without running `atexit`.
"""

import multiprocessing
import os
import sys
import tempfile

from tokenloom import cli

# These read the environment as they are imported, so each process must import them itself.
_NOT_SHARED = {"huggingface_hub", "prometheus_client"}
processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload(
    [
        *("cryptography.fernet", "fastapi", "pydantic.v1", "uvloop", "websockets.server"),
        *("tokenloom.audit.drift", "tokenloom.chat", "tokenloom.cli", "tokenloom.service.server"),
        *("pyarrow", "pydoc_data.topics", "pytest", "tokenloom.job", "xxhash"),
        "tokenloom.audit.report",
    ]
)


class Forked(processes.Process):
    """Leads a session of its own, and prints to the file `log`. Has the methods of a Popen."""

    def __init__(self, arguments, env, log):
        super().__init__(target=_main, args=(arguments, env, str(log)))
        self.start()

    def poll(self):
        return self.exitcode

    def wait(self, timeout=None):
        self.join(timeout)
        assert self.exitcode is not None, "The process has not ended."
        return self.exitcode


def _main(arguments, env, log):
    os.setsid()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.set_inheritable(0, True)
    sys.stdin = os.fdopen(0)
    os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), 1)
    os.dup2(1, 2)
    assert not _NOT_SHARED & set(sys.modules)
    os.environ.clear()
    os.environ.update(env)
    tempfile.tempdir = None
    sys.argv = ["tokenloom", *arguments]
    cli.main()
