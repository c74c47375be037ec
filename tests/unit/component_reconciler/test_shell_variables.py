"""postBuild's variables mean what they mean in a shell that refuses unset ones."""

import subprocess

import pytest

from holdfast_component_reconciler.render.postbuild.substitution import expand
from holdfast_component_reconciler.render.yaml.values import read_values_file

VARIABLES = {"SET": "value", "EMPTY": ""}
FORMS = ["", ":-other", ":?needed", "?needed", ":+flag", "+flag", ":-${UNSET}", ":+${UNSET}"]


@pytest.mark.parametrize("name", ["SET", "EMPTY", "UNSET"])
@pytest.mark.parametrize("form", FORMS)
def test_a_variable_gives_what_the_shell_gives(name, form):
    text = f"a${{{name}{form}}}b"
    command = ["/bin/sh", "-uc", f'printf %s "{text}"']
    shell = subprocess.run(command, env=VARIABLES, capture_output=True, text=True)
    if shell.returncode:
        with pytest.raises(ValueError, match=r"UNSET|EMPTY"):
            expand(text, VARIABLES)
    else:
        assert expand(text, VARIABLES) == shell.stdout


def test_the_documents_of_a_values_file_are_merged_in_order():
    values = read_values_file(b"a: first\nb: first\n---\nb: second", "values.yaml")
    assert values == {"a": "first", "b": "second"}
