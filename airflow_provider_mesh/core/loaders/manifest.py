"""The shape of a project, which is all that parsing a DAG needs."""

from msgspec import Struct

PLAIN_MODELS_AT_ONCE = 4
"""How many models a project of plain SELECTs builds at once, by default."""


class AuditShape(Struct, frozen=True, omit_defaults=True):
    """What a DAG needs to know of an audit."""

    label: str
    blocking: bool = True
    waits_for: tuple[str, ...] = ()
    """What it reads, if that includes a descendant of its model."""


class Node(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What a DAG needs to know of a model."""

    name: str
    kind: str = ""
    """Empty for a file that does not load."""
    builds: bool = True
    parents: tuple[str, ...] = ()
    after: tuple[str, ...] = ()
    audits: tuple[AuditShape, ...] = ()
    cron: tuple[str, str] | None = None
    """The cron and its time zone."""
    unit: str = ""
    """The unit of its intervals. Empty if one batch gives all its rows."""
    path: str = ""
    display_name: str = ""
    owner: str = ""
    description: str = ""
    tags: tuple[str, ...] = ()
    plain: bool = False
    definition: str = ""
    """A digest of the model, by which the Models page sees an edit."""


class Manifest(Struct, frozen=True, kw_only=True):
    """A project's models as a DAG needs them, and the digests that tell whether that is still current."""

    project: str
    nodes: tuple[Node, ...] = ()
    """Parents first."""
    content: str = ""
    """A digest of the files that it was made from."""
    imports: tuple[str, ...] = ()
    """The other paths that its Python may import. They need not exist."""
    expires_at: float | None = None
    """When to make it again in any case, if it may depend on more than these files and variables."""
    environment_variables: tuple[str, ...] = ()
    environment: str = ""
    """A digest of those variables' values."""
