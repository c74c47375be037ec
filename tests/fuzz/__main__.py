"""Coverage-guided fuzzing of our parsers: `make fuzz ARGS="--seconds 60 --only templates"`."""

import argparse
import subprocess
import sys
from pathlib import Path

import atheris

_OURS = "common", "component_reconciler", "notifier", "recycle_bin"
with atheris.instrument_imports(include=[f"holdfast_{name}" for name in _OURS]):
    from tests.fuzz.targets import SEEDS

TARGETS = {each.__name__: each for each in SEEDS}
#: For one input.
_CAPS = "-timeout=5", "-rss_limit_mb=512", "-max_len=8192"


def fuzz(name, seconds):
    corpus = Path("dist/fuzz", name)
    corpus.mkdir(parents=True, exist_ok=True)
    for at, seed in enumerate(SEEDS[TARGETS[name]]):
        (corpus / f"seed-{at}").write_bytes(seed)
    flags = f"-max_total_time={seconds}", f"-artifact_prefix={corpus}-", "-print_final_stats=1"
    atheris.Setup([name, *_CAPS, *flags, "-verbosity=0", str(corpus)], TARGETS[name])
    atheris.Fuzz()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=600, help="for each target")
    parser.add_argument("--only", choices=TARGETS)
    arguments = parser.parse_args()
    if arguments.only:
        fuzz(arguments.only, max(arguments.seconds, 1))
    # libFuzzer ends its process, so each target gets one.
    command = sys.executable, "-m", "tests.fuzz", f"--seconds={arguments.seconds}"
    failed = [name for name in TARGETS if subprocess.call([*command, f"--only={name}"])]
    sys.exit(f"the inputs that broke {', '.join(failed)} are in dist/fuzz" if failed else 0)


main()
