"""Start a child process that answers calls: as a copy of this one, or else as a new interpreter.

A copy has all that its parent has imported, and so saves seconds. A new interpreter works on every
system, and unlike those of `multiprocessing` it does not run the user's script again. Either reads
pickled calls from one pipe and writes their ends to another, and exits when the first pipe closes.
"""

import gc
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, NoReturn, Protocol

_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
_KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**27)}
"""glibc would hand each matrix back to the system, and fault it in again at the next step.

These override what is inherited, since Dask's nanny sets the opposite for its workers.
"""

ENVIRONMENT = _ONE_THREAD | _KEEP_MEMORY | {"PYTHONHASHSEED": "0"}
"""What a child must start with. The order of a set follows the hash seed, and a sum's rounding
follows that order."""

_LENGTH_BYTES = 8


class Process(Protocol):
    """The part of `subprocess.Popen` that a copy has too."""

    pid: int

    def poll(self) -> int | None: ...

    def kill(self) -> None: ...

    def wait(self) -> int: ...


def python_command(module: str) -> tuple[list[str], dict[str, str]]:
    """Return a command that runs one of our modules, and an environment in which it is found."""
    paths = [str(Path(__file__).parents[2]), *filter(None, [os.environ.get("PYTHONPATH")])]
    return [sys.executable, "-P", "-m", module], os.environ | {"PYTHONPATH": os.pathsep.join(paths)}


@contextmanager
def collector_paused() -> Iterator[None]:
    """Pause the garbage collector, which slows large imports by a quarter, for nothing."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _has_environment() -> bool:
    return ENVIRONMENT.items() <= os.environ.items()


def restart_for_forking() -> None:
    """Start the command again in a child's environment, so that its copies can be its children.

    That takes a fiftieth of a second. It is not done to a program that merely calls the command.
    """
    words = sys.argv[1:]
    is_command = sys.orig_argv[-len(words) :] == words and "numpy" not in sys.modules
    if sys.platform == "linux" and is_command and not _has_environment():
        with suppress(OSError):
            os.execve(
                sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | ENVIRONMENT
            )


def can_fork() -> bool:
    """Tell whether a copy of this process would be as sound a child as a new interpreter.

    A copy has only the thread that made it, and cannot use a GPU that torch has looked at.
    """
    if sys.platform == "linux" and _has_environment() and not sys.flags.hash_randomization:
        with suppress(OSError):
            return len(os.listdir("/proc/self/task")) == 1 and "torch" not in sys.modules
    return False


def send(pipe: IO[bytes], content: bytes) -> None:
    pipe.write(len(content).to_bytes(_LENGTH_BYTES))
    pipe.write(content)
    pipe.flush()


def receive(pipe: IO[bytes]) -> bytes:
    length = int.from_bytes(pipe.read(_LENGTH_BYTES))
    if not length or len(content := pipe.read(length)) < length:
        raise EOFError
    return content


def start(load: Callable[[], None]) -> tuple[Process, IO[bytes], IO[bytes]]:
    """Return a child and the pipes to and from it. Its first answer tells how `load` ended."""
    process, calls, answers = _forked() if can_fork() else _spawned()
    with suppress(OSError):  # A child that has died already is found out at its first call.
        send(calls, pickle.dumps(sys.path))
        send(calls, pickle.dumps(load))
    return process, calls, answers


def _spawned() -> tuple[Process, IO[bytes], IO[bytes]]:
    command, environment = python_command("adaptive_dd.execution.children")
    process = subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment | ENVIRONMENT
    )
    assert process.stdin and process.stdout
    return process, process.stdin, process.stdout


class _Copy:
    def __init__(self, pid: int) -> None:
        self.pid, self._guard = pid, threading.Lock()
        self._status: int | None = None

    def _reaped(self, options: int) -> int | None:
        with self._guard:
            if self._status is None:
                try:
                    pid, status = os.waitpid(self.pid, options)
                except ChildProcessError:  # Whoever started us has left SIGCHLD ignored.
                    pid, status = self.pid, 0
                self._status = os.waitstatus_to_exitcode(status) if pid else None
            return self._status

    def poll(self) -> int | None:
        return self._reaped(os.WNOHANG)

    def kill(self) -> None:
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)

    def wait(self) -> int:
        return self._reaped(0) or 0


def _forked() -> tuple[Process, IO[bytes], IO[bytes]]:
    (from_parent, calls), (answers, to_parent) = os.pipe(), os.pipe()
    sys.stdout.flush()
    sys.stderr.flush()
    gc.freeze()  # A collection would write to every shared page, and so copy it.
    if pid := os.fork():
        os.close(from_parent)
        os.close(to_parent)
        return _Copy(pid), open(calls, "wb"), open(answers, "rb")
    try:
        # The parent's locks, connections and pipes must close with the parent. Its objects still
        # know their numbers, so those stay taken.
        nothing = os.open(os.devnull, os.O_RDWR)
        for held in set(map(int, os.listdir("/proc/self/fd"))) - {1, 2, from_parent, to_parent}:
            os.dup2(nothing, held)
        sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__
        _serve(from_parent, to_parent)
    finally:
        os._exit(1)


def _answer(call: bytes) -> bytes:
    """Return what a call has raised, if anything, and what it has returned."""
    try:
        return pickle.dumps((None, pickle.loads(call)()))
    except Exception as error:
        error.add_note("In the child:\n" + "".join(traceback.format_tb(error.__traceback__)))
        with suppress(Exception):
            pickle.loads(answer := pickle.dumps((error, None)))
            return answer
        return pickle.dumps((RuntimeError(repr(error)), None))


def _serve(from_parent: int, to_parent: int) -> NoReturn:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent decides what Ctrl-C ends.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # Python's handlers wait for compiled code.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # A stray print must not reach the JSON on standard output.
    calls: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def listen() -> None:
        """Exit as soon as the parent's end of the pipe closes, however the parent ended."""
        with suppress(EOFError, OSError), open(from_parent, "rb") as pipe:
            while True:
                calls.put(receive(pipe))
        os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    sys.path[:] = pickle.loads(calls.get())
    with collector_paused():
        answer = _answer(calls.get())
        gc.freeze()  # What was imported is never garbage, so later collections may skip it.
    with suppress(OSError), open(to_parent, "wb") as pipe:
        while True:
            send(pipe, answer)
            del answer  # It can be large, and would count against the next call.
            answer = _answer(calls.get())
            sys.stdout.flush()
    os._exit(0)


if __name__ == "__main__":
    _serve(os.dup(0), os.dup(1))
