import pytest

from tests.chaos.faults import WEIGHTS
from tests.chaos.mutants import MUTANTS
from tests.chaos.patching import answering
from tests.chaos.violations import Breach
from tests.chaos.workload.crew import ACTORS


def test_every_rule_has_a_mutant():
    assert {each for mutant in MUTANTS.values() for each in mutant.breaches} == set(Breach)


@pytest.mark.parametrize("name", MUTANTS)
def test_what_a_mutant_names_exists(name):
    mutant = MUTANTS[name]
    assert all(each.find()[2] is not None for each in mutant.patches)
    assert set(mutant.actors) <= ACTORS.keys() and set(mutant.faults) <= WEIGHTS.keys()


def test_a_patch_of_what_has_gone_fails():
    with pytest.raises(AttributeError, match="_gone"):
        answering("holdfast_common.finalizers:_gone").apply()
