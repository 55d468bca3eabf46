import multiprocessing
import os
import signal

import pytest


@pytest.fixture
def store(tmp_path):
    return str(tmp_path / "store")


class Child:
    """A forked process that runs a generator function, a step for each `next`."""

    def __init__(self, steps):
        context = multiprocessing.get_context("fork")
        self._pipe, theirs = context.Pipe()
        self.process = context.Process(target=self._serve, args=(steps, theirs))
        self.process.start()
        theirs.close()

    @staticmethod
    def _serve(steps, pipe):
        running = steps()
        while pipe.recv():
            pipe.send(next(running, None))

    def begin(self):
        self._pipe.send(True)

    def result(self):
        assert self._pipe.poll(60)
        return self._pipe.recv()

    def __next__(self):
        self.begin()
        return self.result()

    def signal(self, number):
        """Returns once the signal has taken effect. A killed child stays a zombie."""
        os.kill(self.process.pid, number)
        effect = os.WSTOPPED if number == signal.SIGSTOP else os.WEXITED
        os.waitid(os.P_PID, self.process.pid, effect | os.WNOWAIT)


@pytest.fixture
def fork():
    children = []

    def fork(steps):
        children.append(Child(steps))
        return children[-1]

    yield fork
    for child in children:
        child.process.kill()
        child.process.join()
