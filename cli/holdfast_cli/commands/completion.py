"""Print the code that makes a shell complete subcommands, flags and the names of Components."""

import argparse

from argcomplete.shell_integration import shellcode


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh", "fish"))


def run(arguments: argparse.Namespace) -> int:
    print(shellcode(["holdfast"], shell=arguments.shell))
    return 0
