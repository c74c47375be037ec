"""The `holdfast` program, and `python -m holdfast_cli`."""

import gc
import os


def run() -> int:
    # Imports make many objects and hardly any garbage, and they are most of a short command's time.
    gc.set_threshold(200_000)
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # it would search every package for them
    from holdfast_cli.main import main

    try:
        return main()
    finally:
        gc.freeze()  # or the interpreter would look through them all as it exits


if __name__ == "__main__":
    raise SystemExit(run())
