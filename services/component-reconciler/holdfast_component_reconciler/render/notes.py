"""What the steps of one render notice on their way."""

from dataclasses import dataclass, field

from holdfast_component_reconciler.redaction.redactor import Redactor


@dataclass
class Notes:
    """The warnings and facts that one render collects."""

    # Warnings for the user about things that did not stop the render.
    warnings: list[str] = field(default_factory=list)
    #: The files outside charts that went into the objects.
    used: set[str] = field(default_factory=set)
    #: The YAML with variables, as it was written.
    with_variables: list[str] = field(default_factory=list)
    #: A chart's default values.
    values: list[bytes] = field(default_factory=list)
    #: A chart's name and version.
    chart: tuple[str, str] | None = None
    #: What programs may quote, and is masked in this render's errors only.
    hidden: Redactor = field(default_factory=Redactor)

    def noting_variables(self, text: str) -> str:
        if "${" in text:
            self.with_variables.append(text)
        return text
