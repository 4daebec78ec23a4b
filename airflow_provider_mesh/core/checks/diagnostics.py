"""One finding about one model."""

from dataclasses import dataclass

from airflow_provider_mesh.core.checks.rules import Level, Rule
from airflow_provider_mesh.core.common.errors import Location, MeshError


@dataclass(frozen=True)
class Diagnostic:
    rule: Rule
    model: str
    at: Location
    message: str
    hint: str = ""
    level: Level = Level.ERROR

    def as_error(self) -> MeshError:
        hint = f"\n  hint: {self.hint}" if self.hint else ""
        return MeshError(f"{self.level} {self.rule} in {self.model}: {self.message}{hint}", self.at)

    def __str__(self) -> str:
        return str(self.as_error())
