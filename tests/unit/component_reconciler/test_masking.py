"""What the masking recognises, and what it leaves readable."""

import base64
import html
import json
import random
from urllib.parse import quote, quote_plus

import pytest
import yaml

from holdfast_component_reconciler.api.digests import GO_ESCAPES
from holdfast_component_reconciler.redaction.redactor import Redactor
from tests.support.leaks import VALUES, leaked


def b64(text):
    return base64.b64encode(text.encode()).decode()


SPELLINGS = [
    str.upper,
    str.lower,
    repr,
    ascii,
    quote,
    quote_plus,
    html.escape,
    json.dumps,
    lambda text: json.dumps(text, ensure_ascii=False).translate(GO_ESCAPES),
    lambda text: yaml.safe_dump({"key": text}, width=30),
    lambda text: yaml.safe_dump({"key": text}, width=30, default_style='"'),
    lambda text: text[: max(len(text) // 2, 9)] + "...",
    lambda text: text[len(text) // 5 :],
]
ENCODINGS = [
    str,
    str,
    json.dumps,
    b64,
    lambda text: b64(f"u:{text}"),
    lambda text: b64(f"user{text} and more"),
    lambda text: b64(b64(text)),
    lambda text: quote(b64(text), safe=""),
    lambda text: base64.urlsafe_b64encode(text.encode()).decode().rstrip("="),
    lambda text: text.encode().hex(),
    lambda text: "f" + text.encode().hex().upper(),
]


@pytest.mark.parametrize("kind", VALUES)
def test_no_recognisable_part_is_left_however_a_value_is_spelled_and_cut(kind):
    rng, planted = random.Random(kind), 0
    for _ in range(120):
        values = [VALUES[kind](rng) for _ in range(3)]
        spelled = rng.choice(ENCODINGS)(rng.choice(SPELLINGS)(values[0]))
        filler = "and so on " * rng.choice([0, 0, 20, 60, 85, 200])
        message = f"it was refused: {filler}{spelled}: {rng.choice([filler, ''])}that is why"
        masked = Redactor(values)(message, rng.choice([300, 600, 16_000]))
        assert not leaked(values[0], masked), (values[0], message, masked)
        assert masked.startswith("it was refused: ") and masked.endswith("that is why")
        planted += bool(leaked(values[0], message))
    assert planted > 60


@pytest.mark.parametrize(
    ("secret", "message", "masked"),
    [
        ("0849173265", "port: 849173265: too high", "port: ***: too high"),
        ("849173265071", 'got "8.49173265071e+11"', 'got "***"'),
        ("849173265071", "got 8.491733e+11 and 8.5e+11", "got *** and 8.5e+11"),
        ("0755", "mode 493 of 4931", "mode *** of 4931"),
        ("0x1F40", "port 8000", "port ***"),
        ("1_000_500", "n=1000500", "n=***"),
        ("0001", "1 of 1", "1 of 1"),
        ("Ab3dE6gH9j{{H4rEStUaKA}}Kl2m", 'function "H4rEStUaKA" not', 'function "***" not'),
        ("Ab3dE6gH9j{{qwzx}}Kl2m", 'function "qwzx" not', 'function "***" not'),
        ("Xk93jfLq02mz", 'label "Xk93j"', 'label "***"'),
        ("sunshine", "bad password sunshine", "bad password ***"),
        ("DefaultPassword", "login with DefaultPassword failed", "login with *** failed"),
        ("a&b<c", r'{"app":"a\u0026b\u003cc"}', '{"app":"***"}'),
        ("!@#$%^&*()", "got !@#$%^&*() here", "got *** here"),
        ("hunter2", "got [104 117 110 116 101 114 50]", "got [***]"),
        ("hunter2", "[]byte{0x68, 0x75, 0x6e, 0x74, 0x65, 0x72, 0x32}", "[]byte{***}"),
        ("password", 'Invalid value: "password"', 'Invalid value: "***"'),
        ("password", f"auth {b64('admin:password')}", "auth ***"),
        ("password!", "it is password! now", "it is *** now"),
        ("Xk93jfLq02mz", "spec.items.Xk93jfLq02mz: wrong", "spec.items.***: wrong"),
        ("a long text", "cannot unmarshal `a long ...` into", "cannot unmarshal *** into"),
    ],
)
def test_what_is_hidden(secret, message, masked):
    assert Redactor([secret])(message) == masked


@pytest.mark.parametrize(
    "message",
    [
        'Deployment.apps "postgres" is invalid: spec.containers[0].image: Required value',
        "Service shop/postgres (charts/postgres/all.yaml): the default port is not available",
        'template: app/templates/postgres.yaml:3: executing "x" at <.Values.postgres.name>',
        "the replication controller does not exist, so kubernetes is waiting for it",
    ],
)
def test_names_paths_and_ordinary_words_stay(message):
    words = "default image port name spec postgres available application Required template"
    script = "#!/bin/sh\necho 'kubernetes is waiting for the file, which does not exist'\n"
    redactor = Redactor([*words.split(), script], names={"Service", "postgres"})
    assert redactor(message) == message


def test_a_binary_value_is_known_by_its_encoding():
    encoded, redactor = base64.b64encode(random.Random(1).randbytes(40)).decode(), Redactor()
    redactor.add_encoded({"key": encoded, "broken": "not base64, 9f8e7d!"})
    assert redactor(f"got {encoded} and not base64, 9f8e7d!") == "got *** and ***"


def test_values_that_are_added_later_count_too():
    redactor = Redactor(["first-7f3k"])
    child = redactor.extended()
    assert child("first-7f3k second-9q2z") == "*** second-9q2z"
    redactor.secrets |= {"second-9q2z"}
    child.add("third-4m8x")
    assert child("second-9q2z third-4m8x") == "*** ***"
    assert redactor("second-9q2z third-4m8x") == "*** third-4m8x"


def test_among_many_secrets_a_password_and_each_line_of_a_text_are_still_found():
    rng = random.Random(2)
    passwords, texts = ([VALUES[kind](rng) for _ in range(2000)] for kind in ("token", "lines"))
    redactor = Redactor([*passwords, *texts])
    for each in (*passwords, *(text.split()[3] for text in texts)):
        assert redactor(f"got: {each.strip('+')}!") == "got: ***!"


@pytest.mark.parametrize("unit", ["a", "\\", "%41", "1 ", "A ", '"', "spec.", "aaaaaaab", "QUFB"])
def test_a_huge_message_of_one_pattern_is_masked_and_cut(unit):
    redactor = Redactor([unit * 50, "a" * 8, "Xk93jfLq02mz", "11111"])
    masked = redactor(f"Xk93jfLq02mz: {unit * 2_000_000} Xk93jfLq02mz", 2000)
    assert masked.startswith("***") and masked.endswith("***") and len(masked) <= 2000


def test_only_the_values_that_a_render_has_used_are_found_in_it():
    rng = random.Random(3)
    values = [VALUES[kind](rng) for kind in VALUES for _ in range(300)] + ["pw12", "pw345"]
    used = [*values[::7], "pw12"]
    spellings = str, b64, quote_plus, lambda text: b64(f"user:{text}") if len(text) > 8 else text
    render = json.dumps([rng.choice(spellings)(each) for each in used], ensure_ascii=False)
    assert Redactor(values).found_in(render) == set(used)
    text = VALUES["lines"](rng)
    assert Redactor([*values, text]).found_in(f"line={text.split()[2]}") == {text}
