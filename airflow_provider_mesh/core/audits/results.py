"""What an audit found."""

from msgspec import Struct

from airflow_provider_mesh.core.common.time.spans import Span, Spans

EXPIRY = "source_expired"
"""The audit name under which the guard against expired sources reports its result."""


class AuditResult(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """An audit that failed."""

    audit: str
    key: str
    blocking: bool = True
    span: Span | None = None
    parts: Spans = ()
    """When stored rows were audited, the parts of the span that fail."""
    rows: int = 0
    digests: tuple[str, ...] = ()
    """One for each failing row, if they are few and would be the same next time."""
    sql: str = ""
    sample: tuple[dict[str, str | None], ...] = ()
    error: str = ""

    @property
    def findings(self) -> tuple[int, list[str]]:
        """What it found, as far as two failures can be told apart by that."""
        return self.rows, sorted(self.digests)

    def __str__(self) -> str:
        noun = "row" if self.rows == 1 else "rows"
        outcome = f"failed: {self.error}" if self.error else f"found {self.rows:,} bad {noun}"
        return f"{'' if self.blocking else 'non-blocking '}audit {self.audit} {outcome}"
