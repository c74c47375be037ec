"""What the steps of one render notice on their way."""

from dataclasses import dataclass, field


@dataclass
class Notes:
    #: For the user, about what was rendered all the same.
    warnings: list[str] = field(default_factory=list)
    #: The files outside charts that went into the objects.
    used: set[str] = field(default_factory=set)
    #: The YAML with variables, as it was written.
    with_variables: list[str] = field(default_factory=list)
    #: A chart's default values.
    values: list[bytes] = field(default_factory=list)

    def noting(self, text: str) -> str:
        if "${" in text:
            self.with_variables.append(text)
        return text
