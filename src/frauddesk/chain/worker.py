"""A process of its own for screening and simulating.

A transaction is a stranger's program. In another process it can be stopped at any instruction, and
never holds the interpreter that decides on payments. And importing py-evm raises Python's recursion
limit to 100,000, at which deeply nested input overflows the stack and ends the whole process.
"""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from typing import Any, TypeVar

from frauddesk.errors import InputError

_START_SECONDS = 120
_RECURSION = 16 * 1024  # ample for the EVM's 1,024 calls
_STACK_BYTES = 255 * 2**20  # Windows takes less than 256 MiB

Argument = TypeVar("Argument")
Result = TypeVar("Result")


class Worker:
    """A process of its own for screening and simulating.

    It starts when first needed, and again after it was stopped. Callers take turns.
    """

    def __init__(self, prepare: Callable[[], None] | None = None) -> None:
        """`prepare` is run at each start, and counts against no limit of a caller."""
        self._prepare = prepare
        self._process: subprocess.Popen[bytes] | None = None
        self._turn = threading.Lock()

    def run(self, work: Callable[[Argument], Result], argument: Argument, seconds: float) -> Result:
        """`work` must be a module's own function. Raises `TimeoutError` if it takes too long."""
        with self._turn:
            result: Result = self._exchange(self._started(), work, (argument,), seconds)
            return result

    def start(self) -> None:
        with self._turn:
            self._started()

    def close(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            process.kill()
            with contextlib.suppress(OSError), process:  # closes the pipes, and waits
                pass

    def _started(self) -> subprocess.Popen[bytes]:
        if self._process is not None and self._process.poll() is None:
            return self._process
        self.close()
        command = [sys.executable, "-P", "-m", __name__]
        self._process = process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        try:
            self._exchange(process, self._prepare or int, (), _START_SECONDS)
        except BaseException:
            self.close()
            raise
        return process

    def _exchange(self, process: Any, work: Any, arguments: tuple[Any, ...], seconds: float) -> Any:
        expired = threading.Event()

        def stop() -> None:
            expired.set()
            process.kill()

        (timer := threading.Timer(seconds, stop)).start()
        try:
            pickle.dump((work, arguments), process.stdin)
            process.stdin.flush()
            result, error = pickle.load(process.stdout)
        except BaseException as failure:
            self.close()  # an answer that came late must not be taken for the next one
            if expired.is_set():
                raise TimeoutError from None
            if isinstance(failure, EOFError | OSError | pickle.UnpicklingError):
                raise RuntimeError("the worker process ended") from None
            raise
        finally:
            timer.cancel()
        if expired.is_set():
            self.close()
        if error is not None:
            raise error
        return result


def _answer() -> None:
    while True:
        try:
            work, arguments = pickle.load(sys.stdin.buffer)
        except (EOFError, pickle.UnpicklingError):  # the parent has gone
            return
        sys.setrecursionlimit(_RECURSION)
        answer: tuple[Any, Exception | None]
        try:
            answer = work(*arguments), None
        except InputError as error:
            answer = None, error
        except Exception:
            answer = None, RuntimeError(traceback.format_exc(-20))
        sys.stdout.buffer.write(pickle.dumps(answer))
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, which stops this
    if hasattr(os, "nice"):
        os.nice(5)  # payments come first on a busy machine
    threading.stack_size(_STACK_BYTES)
    # Python refuses some imports once the main thread has ended, so it waits.
    (thread := threading.Thread(target=_answer)).start()
    thread.join()
