"""AUDIT blocks, and the `audits (...)` with which a model uses them."""

from collections import Counter
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from airflow_provider_mesh.core.audits.builtin import BUILTIN, check_arguments
from airflow_provider_mesh.core.common.errors import MeshError, did_you_mean, located
from airflow_provider_mesh.core.loaders.sqlmesh.properties import Properties, read_pairs
from airflow_provider_mesh.core.loaders.sqlmesh.sql_file import Block
from airflow_provider_mesh.core.model.definition import Audit
from airflow_provider_mesh.core.sql.lexer import Fragment, lexer_for

_NON_BLOCKING = "_non_blocking"

AuditsByName = Mapping[str, Audit | None]
"""Audits by lower-case name. None is an audit with `skip true`."""


def define_audit(block: Block, properties: Properties) -> tuple[str, Audit | None]:
    """Reads an AUDIT block, and returns its name and its audit, which is None if it is skipped."""
    properties.require("name", "my_audit")
    name = properties.text("name").lower()
    defaults = properties.raw("defaults")
    lexer = properties.lexer
    query = block.require_query()
    audit = Audit(
        name=name,
        label=name,
        at=block.header.at,
        dialect=properties.text("dialect", lexer.dialect, lexer_for).lower(),
        arguments=_texts(read_pairs(lexer.inside(defaults) or defaults, lexer)) if defaults else {},
        blocking=properties.flag("blocking", True),
        query=query,
        preamble=tuple(block.before),
    )
    skipped = properties.flag("skip")
    properties.ignore(
        "standalone", "formatting", "description", "owner", "tags", "cron", "cron_tz", "depends_on", "stamp"
    )
    properties.refuse_unknown(f"audit {name}")
    return name, None if skipped else audit


def use_audits(calls: Iterable[Fragment], definitions: AuditsByName, properties: Properties) -> tuple[Audit, ...]:
    """Returns the audits that a model calls. A second use of one gets a numbered label."""
    audits: list[Audit] = []
    uses: Counter[str] = Counter()
    for call in calls:
        with located(call.at):
            audit = _use(call, definitions, properties)
        if audit:
            uses[audit.name] += 1
            audits.append(audit if uses[audit.name] == 1 else replace(audit, label=f"{audit.name}_{uses[audit.name]}"))
    return tuple(audits)


def _use(call: Fragment, definitions: AuditsByName, properties: Properties) -> Audit | None:
    written, given = properties.lexer.call(call)
    name, arguments = written.lower(), properties.parse(given)
    softened = name not in definitions and name.endswith(_NON_BLOCKING)
    name = name.removesuffix(_NON_BLOCKING) if softened else name
    values = _texts({key: value for key, value in arguments.values.items() if key != "blocking"})
    if name in definitions:
        if not (defined := definitions[name]):
            return None
    elif name in BUILTIN:
        check_arguments(name, values)
        defined = Audit(name=name, label=name, at=call.at, dialect=properties.lexer.dialect)
    else:
        raise MeshError(f"unknown audit '{written}'. {did_you_mean(name, [*definitions, *BUILTIN])}")
    blocking = arguments.flag("blocking", defined.blocking and not softened)
    return replace(defined, at=call.at, arguments=defined.arguments | values, blocking=blocking)


def _texts(values: Mapping[str, Fragment]) -> dict[str, str]:
    return {name: value.text for name, value in values.items()}
