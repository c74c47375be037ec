"""Loaded by every Python process under `make coverage`, which puts this folder on PYTHONPATH.

SIGKILL would lose a service's measurements, so the launcher sends SIGUSR1 first. The handler saves
them and then kills the process, which thus still ends without any clean-up.
"""

import os
import signal
import sys


def _save_and_die(*_):
    try:
        sys.modules["coverage"].Coverage.current().save()
    finally:
        # A service leads its own process group, and its children end with it.
        os.kill(0 if os.getpgrp() == os.getpid() else os.getpid(), signal.SIGKILL)


signal.signal(signal.SIGUSR1, _save_and_die)
