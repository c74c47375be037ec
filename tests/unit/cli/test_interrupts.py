"""Ctrl-C stops the sandbox, wherever in the program it arrives."""

import subprocess
import sys

PROGRAM = """
import signal, time
from holdfast_cli.local import _interruptible_once

class Dropped:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)

try:
    with _interruptible_once():
        Dropped()
        time.sleep(20)
except KeyboardInterrupt:
    print("stopped")
"""


def test_an_interrupt_that_python_drops_comes_again():
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("stopped\n", "")
