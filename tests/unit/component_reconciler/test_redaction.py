from holdfast_component_reconciler.redaction.redactor import Redactor


def test_secret_values_are_hidden_in_every_form_that_programs_echo():
    redactor = Redactor()
    redactor.add({"key": 'pass"word-1', "port": 5432, "on": True, "short": "a"})
    message = 'key: pass"word-1, "pass\\"word-1", cGFzcyJ3b3JkLTE=, 5432 of 154321, a True'
    assert redactor(message) == 'key: ***, "***", ***, *** of 154321, a True'
