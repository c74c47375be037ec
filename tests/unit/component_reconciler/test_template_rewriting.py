"""Turning calls of the extra functions into pipelines that helm can run."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from holdfast_component_reconciler.render.gotemplate.rewriting import Dialect, rewrite

PLAIN, CHART, ANGLES = Dialect(), Dialect(chart=True), Dialect(left="<%", right="%>")


def short(template, dialect=PLAIN, name=""):
    """The rewritten text, with the helpers' pipelines in capitals and spaces collapsed."""
    text = rewrite(template, dialect, name).text
    text = text.replace('include "holdfast.ask" | b64dec | fromToml | values | first', "ASK")
    return re.sub(" +", " ", text.replace('include "holdfast.strictTpl"', "TPL"))


@pytest.mark.parametrize(
    ("template", "wanted"),
    [
        ("{{ name }}", '{{ (list "name" | ASK) }}'),
        ("{{name}}-{{name}}", '{{(list "name" | ASK)}}-{{(list "name" | ASK)}}'),
        ("{{ component.Spec }}", '{{ (list "component" | ASK).Spec }}'),
        ("{{ print name 1 }}", '{{ print (list "name" | ASK) 1 }}'),
        ("{{ tpl .a . }}", '{{ list "tpl" .a . | TPL}}'),
        ("{{- tpl .a . -}}", '{{- list "tpl" .a . | TPL -}}'),
        ("{{ tpl .a .   -}}", '{{ list "tpl" .a . | TPL -}}'),
        ("{{ tpl .a . | upper }}", '{{ list "tpl" .a . | TPL| upper }}'),
        ("{{ . | tpl .a }}", '{{ . | list "tpl" .a | TPL}}'),
        ("{{ $x := tpl .a . }}", '{{ $x := list "tpl" .a . | TPL}}'),
        ("{{ tpl (.a | upper) . }}", '{{ list "tpl" (.a | upper) . | TPL}}'),
        ("{{ tpl (tpl .a .) . }}", '{{ list "tpl" (list "tpl" .a . | TPL) . | TPL}}'),
        ('{{ tpl "a|b)}}" . }}', '{{ list "tpl" "a|b)}}" . | TPL}}'),
        ("{{ (lookup .a .b .c .d).data }}", '{{ (list "lookup" .a .b .c .d | ASK).data }}'),
        ("{{ if existsFile .a }}x{{ end }}", '{{ if list "existsFile" .a | ASK}}x{{ end }}'),
    ],
)
def test_calls(template, wanted):
    assert short(template) == wanted


@pytest.mark.parametrize("dialect", [PLAIN, CHART])
@pytest.mark.parametrize(
    "template",
    [
        "name: lookup tpl } }} {",
        "{{ .name }} {{ .Values.tpl }} {{ $lookup }} {{ $.tpl }} {{ (.a).lookup }}",
        "{{ tplx }} {{ my_lookup }} {{ lookup2 }}",
        '{{ "tpl" }} {{ "a \\" tpl }} name" }} {{ "\\\\" }} tpl',
        "{{ `tpl\n}} {{ lookup` }}",
        "{{ '\"' }} tpl {{ '\"' }}",
        "{{/* tpl }} it's {{ lookup\n */}}",
        "{{- /* tpl */ -}}",
        "{{ .unclosed",
        "{{ ) }}",
    ],
)
def test_what_is_left_alone(template, dialect):
    found = rewrite(template, dialect)
    assert (found.text, found.calls) == (template, [])


@pytest.mark.parametrize(
    ("function", "in_charts"),
    [
        *[
            (each, True)
            for each in ("lookup", "localLookupList", "tpl", "bitwiseAnd", "mustFromYaml")
        ],
        *[(each, False) for each in ("name", "apiResources", "readFile", "fromYaml", "fail")],
    ],
)
def test_charts_get_only_some_of_the_functions(function, in_charts):
    template = f"{{{{ {function} }}}}"
    assert short(template) != template and (short(template, CHART) != template) is in_charts


@pytest.mark.parametrize(
    ("dialect", "template", "wanted"),
    [
        (ANGLES, "<% .a %>", "{{ .a }}"),
        (ANGLES, "<%- tpl .a . -%>", '{{- list "tpl" .a . | TPL -}}'),
        (ANGLES, '<% "%>" %>', '{{ "%>" }}'),
        (ANGLES, "<%/* %> */%>", "{{/* %> */}}"),
        (ANGLES, "{{ name }}", '{{"{"}}{{"{"}} name }}'),
        (ANGLES, "{<% .a %>}", '{{"{"}}{{ .a }}}'),
        (Dialect(left="[[", right="]]"), "[[ .a ]] [x]", "{{ .a }} [x]"),
        (Dialect(left="((", right="))"), "(( .a ))", "{{ .a }}"),
        (Dialect(left="#", right="#"), "# .a # b # .c #", "{{ .a }} b {{ .c }}"),
    ],
)
def test_other_delimiters(dialect, template, wanted):
    assert short(template, dialect) == wanted


@pytest.mark.parametrize(
    ("template", "wanted"),
    [
        ('{{ required "a b" .a }}', '{{ required (print "f:1: " "a b") .a }}'),
        ('\n\n{{ .a | required "m" }}', '\n\n{{ .a | required (print "f:3: " "m") }}'),
        ("{{ required (cat .a .b) .c }}", '{{ required (print "f:1: " (cat .a .b)) .c }}'),
        ("{{ (.a | required $.b.c) }}", '{{ (.a | required (print "f:1: " $.b.c)) }}'),
        ('{{ .required "required" }}', '{{ .required "required" }}'),
    ],
)
def test_required_says_where_it_is(template, wanted):
    assert short(template, name="f") == wanted


@pytest.mark.parametrize(
    ("template", "calls"),
    [
        ("{{ name }} {{ kubernetesVersion.Major }}", [["name"], ["kubernetesVersion"]]),
        ('{{ readFile "a b.txt" | quote }}', [["readFile", "a b.txt"]]),
        ('{{ range listFiles "*.txt" }}{{ readFile . }}{{ end }}', [["listFiles", "*.txt"]]),
        ('{{ existsFile (print "a" .b) }}', []),
        ('{{ readFile "\\x41" }}', []),
    ],
)
def test_calls_with_literal_arguments_are_known_beforehand(template, calls):
    assert rewrite(template, PLAIN).calls == calls


def soup(*words):
    marks = ["{{", "}}", "{{- ", " -}}", "<%", "%>", "/*", "*/", *"\n \"`'()|{"]
    return st.lists(st.sampled_from([*marks, *words]), max_size=30).map("".join)


@given(soup(".name", "$tpl", "print"), st.sampled_from([PLAIN, CHART]))
def test_any_text_without_an_extra_function_stays_as_it_is(template, dialect):
    assert rewrite(template, dialect).text == template


@given(soup("{{ tpl ", " name", "lookup ", "required "), st.sampled_from([PLAIN, CHART, ANGLES]))
def test_every_line_keeps_its_number(template, dialect):
    numbered = "\n".join(f"{line} @{at}@" for at, line in enumerate(template.split("\n")))
    lines = rewrite(numbered, dialect, "f").text.split("\n")
    assert [re.findall(r"@(\d+)", each) for each in lines] == [
        [str(at)] for at in range(template.count("\n") + 1)
    ]


@given(soup("{{ tpl ", "{{name", "lookup ", ".a"), st.sampled_from([PLAIN, CHART]))
def test_the_quick_check_misses_nothing_that_is_rewritten(template, dialect):
    assert rewrite(template, dialect).text == template or re.search(
        dialect.needs_rewriting, template
    )
