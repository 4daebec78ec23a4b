"""Every rule. Users write these codes and names into their files, so none is ever changed or reused."""

from dataclasses import dataclass
from enum import StrEnum


class Level(StrEnum):
    """What a rule's finding does: nothing, warn, or refuse the change."""

    OFF = "off"
    WARNING = "warning"
    ERROR = "error"


@dataclass(frozen=True)
class Rule:
    """One thing that is checked, with its default level."""

    code: str
    name: str
    default: Level
    sqlmesh_name: str = ""
    """The rule of SQLMesh's linter that this one stands in for."""

    @property
    def spellings(self) -> tuple[str, ...]:
        """The names, in lower case, by which a config or a model may refer to the rule."""
        return tuple(filter(None, (self.code.lower(), self.name, self.sqlmesh_name)))

    def __str__(self) -> str:
        return f"{self.code} {self.name}" + (f" ({self.sqlmesh_name})" if self.sqlmesh_name else "")


RULES = (
    UNKNOWN_RULE := Rule("TS0001", "unknown_rule", Level.ERROR),
    INVALID_MODEL := Rule("TS0100", "invalid_model", Level.ERROR),
    UNKNOWN_TABLE := Rule("TS0200", "unknown_table", Level.ERROR),
    UNKNOWN_FUNCTION := Rule("TS0300", "unknown_function", Level.ERROR),
    UNKNOWN_COLUMN := Rule("TS0400", "unknown_column", Level.ERROR, "ambiguousorinvalidcolumn"),
    AMBIGUOUS_COLUMN := Rule("TS0401", "ambiguous_column", Level.ERROR, "ambiguousorinvalidcolumn"),
    DUPLICATE_COLUMN := Rule("TS0402", "duplicate_column", Level.ERROR),
    MISSING_OUTPUT := Rule("TS0403", "missing_output", Level.ERROR),
    UNGROUPED_COLUMN := Rule("TS0404", "ungrouped_column", Level.ERROR),
    TYPE_MISMATCH := Rule("TS0500", "type_mismatch", Level.ERROR),
    FAILED_CAST := Rule("TS0501", "failed_cast", Level.ERROR),
    UPSTREAM_COLUMN_DROPPED := Rule("TS0608", "upstream_column_dropped", Level.WARNING),
    UPSTREAM_TYPE_CHANGED := Rule("TS0609", "upstream_type_changed", Level.WARNING),
    SELECT_STAR := Rule("TS0700", "noselectstar", Level.OFF),
    UNEXPANDABLE_STAR := Rule("TS0701", "invalidselectstarexpansion", Level.OFF),
    NO_AUDITS := Rule("TS0702", "nomissingaudits", Level.OFF),
    NO_UNIT_TEST := Rule("TS0703", "nomissingunittest", Level.OFF),
    UNDECLARED_SOURCE := Rule("TS0704", "nomissingexternalmodels", Level.OFF),
    UNNAMED_PROJECTION := Rule("TS0705", "noambiguousprojections", Level.OFF),
    NULL_THRESHOLD := Rule("TS0800", "doubtful_null_threshold", Level.WARNING),
    UNKNOWN_OWNER := Rule("TS0801", "unknown_owner", Level.WARNING),
)
BY_NAME = {rule.name: rule for rule in RULES}
SPELLINGS = frozenset(spelling for rule in RULES for spelling in rule.spellings)
