"""What every check reports."""

from dataclasses import dataclass

from airflow_provider_mesh.core.checks.rules import Level, Rule
from airflow_provider_mesh.core.common.errors import Location, MeshError


@dataclass(frozen=True)
class Diagnostic:
    """One finding of one rule about one model, with its place in the model's file."""

    rule: Rule
    model: str
    at: Location
    message: str
    hint: str = ""
    level: Level = Level.ERROR

    def as_error(self) -> MeshError:
        """Returns the finding as an error that can be raised or printed."""
        hint = f"\n  hint: {self.hint}" if self.hint else ""
        return MeshError(f"{self.level} {self.rule} in {self.model}: {self.message}{hint}", self.at)

    def __str__(self) -> str:
        return str(self.as_error())
