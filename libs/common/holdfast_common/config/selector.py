"""A label selector as configuration files and objects spell it."""

from typing import Annotated, Literal, Self

from pydantic import Field, ValidationError, model_validator

from holdfast_common.config.fields import DNS_NAME, Section, matching
from holdfast_common.kube.labels import Selector

QUALIFIED_PART = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
LABEL_NAME, LABEL_VALUE = rf"({DNS_NAME}/)?{QUALIFIED_PART}", rf"({QUALIFIED_PART})?"
_Label = Annotated[str, matching(LABEL_NAME, "a label's name")]
_Value = Annotated[str, matching(LABEL_VALUE, "a label's value")]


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


def selector_of(given: object) -> Selector:
    """Read the selector in an object's field. Raises ValueError."""
    try:
        return LabelSelector.model_validate(given).compiled()
    except ValidationError as error:
        first = error.errors()[0]
        raise ValueError(f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from None
