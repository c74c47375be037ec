"""A label selector as the configuration file spells it.

It is evaluated here and not by the watch: an object whose labels change must still be seen, or
its finalizer would stay for ever.
"""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from holdfast_common import Section
from holdfast_common.config.fields import DNS_NAME, matching
from holdfast_common.kube.labels import Selector

QUALIFIED_PART = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_Label = Annotated[str, matching(rf"({DNS_NAME}/)?{QUALIFIED_PART}", "a label's name")]
_Value = Annotated[str, matching(rf"({QUALIFIED_PART})?", "a label's value")]


class Requirement(Section):
    key: _Label
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: list[_Value] = Field([])

    @model_validator(mode="after")
    def _values_fit_the_operator(self) -> Self:
        if bool(self.values) != (self.operator in ("In", "NotIn")):
            raise ValueError(f"{self.operator} {'takes no' if self.values else 'needs'} values")
        return self


class LabelSelector(Section):
    match_labels: dict[_Label, _Value] = Field({})
    match_expressions: list[Requirement] = Field([])

    def compiled(self) -> Selector:
        equal = ((key, (value,), True) for key, value in self.match_labels.items())
        others = (
            (requirement.key, tuple(requirement.values), requirement.operator in ("In", "Exists"))
            for requirement in self.match_expressions
        )
        return Selector((*equal, *others))
