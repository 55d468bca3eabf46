"""Tests that every system can run: no fork, no shell, and no signal from another process."""

import ast
import subprocess
import sys

import pytest

# Evaluates each line of its input, and prints the result.
WORKER = """
import sys
from tripcoil import Breaker, Group, Store
store = {store!a}
for line in sys.stdin:
    print(ascii(eval(line)), flush=True)
"""


class Worker:
    """Another process, which has `Breaker`, `Group`, `Store` and the path `store`."""

    def __init__(self, store):
        command = [sys.executable, "-c", WORKER.format(store=store)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen(command, text=True, **pipes)

    def begin(self, expression):
        print(expression, file=self.process.stdin, flush=True)

    def result(self):
        return ast.literal_eval(self.process.stdout.readline())

    def __call__(self, expression):
        self.begin(expression)
        return self.result()

    def kill(self):
        with self.process:
            self.process.kill()


@pytest.fixture
def store(tmp_path):
    return str(tmp_path / "store")


@pytest.fixture
def worker(store):
    workers = []

    def start():
        workers.append(Worker(store))
        return workers[-1]

    yield start
    for each in workers:
        each.kill()
