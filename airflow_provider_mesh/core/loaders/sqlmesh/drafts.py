"""Reads each kind of model file into drafts: models that do not know yet what they read."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath
from typing import Any

from msgspec.structs import replace

from airflow_provider_mesh.core.common.errors import Location, MeshError
from airflow_provider_mesh.core.common.yaml import Section, read_yaml
from airflow_provider_mesh.core.loaders import files
from airflow_provider_mesh.core.loaders.sqlmesh.as_properties import as_call, as_property
from airflow_provider_mesh.core.loaders.sqlmesh.audit_files import AuditsByName, define_audit, use_audits
from airflow_provider_mesh.core.loaders.sqlmesh.context import LoadContext
from airflow_provider_mesh.core.loaders.sqlmesh.directives import read_directives
from airflow_provider_mesh.core.loaders.sqlmesh.kinds import read_seed
from airflow_provider_mesh.core.loaders.sqlmesh.model_properties import kind_options, read_model
from airflow_provider_mesh.core.loaders.sqlmesh.properties import Properties, read_pairs
from airflow_provider_mesh.core.loaders.sqlmesh.sql_file import Block, likely_header, read_blocks, read_statements
from airflow_provider_mesh.core.model.definition import Audit, Model
from airflow_provider_mesh.core.render.python.dependencies import resolved_tables
from airflow_provider_mesh.core.render.python.registry import Declaration
from airflow_provider_mesh.core.render.python.sqlmesh_settings import as_document
from airflow_provider_mesh.core.sql import names
from airflow_provider_mesh.core.sql.lexer import Fragment, lexer_for, unquote

PLAIN_SCHEMA = "models"
PLAIN_CRON = "0 */4 * * *"
_DECLARED_DIALECT = re.compile(r"""(?:^|,)[ \t]*dialect\s+['"]?(\w+)['"]?\s*(?:,|$)""", re.IGNORECASE | re.MULTILINE)
_STATEMENT_DEFAULTS = {"pre_statements": "before", "post_statements": "after", "on_virtual_update": "on_publish"}


def sql_drafts(context: LoadContext, path: str) -> Iterator[Model]:
    """Yields the models of a SQL file: one, or one for each blueprint."""
    file = Fragment(files.read_text(context.config.root, path), Location(path))
    declared = _DECLARED_DIALECT.search(likely_header(file.text) or "")
    try:
        lexer = lexer_for(declared[1].lower() if declared else context.config.dialect)
    except MeshError:
        lexer = lexer_for(context.config.dialect)
    if not (blocks := read_blocks(file, lexer)):
        return
    block, *audit_blocks = blocks
    if len(blocks) == 1 and not block.keyword:
        yield _plain_draft(context, file, block)
        return
    if misplaced := next((other for other in blocks if (other.keyword == "model") != (other is block)), None):
        raise misplaced.header.error("a model's file begins with one MODEL block. Only AUDIT blocks may follow it.")
    pairs = read_pairs(block.header, lexer)
    lead = re.split(r"^[ \t]*model\s*\(", file.text, maxsplit=1, flags=re.IGNORECASE | re.MULTILINE)[0]
    for properties, blueprint in _with_blueprints(context, pairs, block.header.at):
        inline = dict(define_audit(audit, properties.parse(audit.header)) for audit in audit_blocks)
        source: dict[str, Any] = {"description": "\n".join(lexer.comments(lead)), "blueprint": blueprint}
        if kind_options(properties)[0] == "SEED":
            source |= _seed_source(context, properties, path)
        elif kind_options(properties)[0] != "EXTERNAL":
            source["query"] = block.require_query()
        source |= {"before": tuple(block.before), "after": tuple(block.after), "on_publish": tuple(block.on_publish)}
        yield _draft(context, properties, inline, source)


def python_drafts(context: LoadContext, path: str) -> Iterator[Model]:
    """Yields the models that a Python file declares."""
    stored = context.python_files | context.keep_python(path)
    for number, declaration in enumerate(context.files.code_of(stored).declarations(path)):
        for draft in _declared_drafts(context, declaration, path, stored):
            yield replace(draft, declaration=number)


def external_drafts(context: LoadContext, path: str) -> Iterator[Model]:
    """Yields the external models that a YAML file lists for this gateway."""
    for entry in read_yaml(files.read_text(context.config.root, path), path):
        if entry["gateway"].read(str, context.config.gateway).lower() != context.config.gateway:
            continue
        given = {key: value for key, value in entry.read(dict[str, Any]).items() if key not in ("audits", "gateway")}
        pairs = _as_pairs(context, given | {"kind": "EXTERNAL"}, entry.at)
        properties = context.properties(context.defaults("cron", "cron_tz") | pairs, entry.at)
        calls = [_audit_call(audit) for audit in entry["audits"]]
        yield replace(
            read_model(properties, context.files.catalog), audits=use_audits(calls, context.audits, properties)
        )


def standalone_draft(context: LoadContext, audit: Audit, properties: Properties) -> Model:
    """Returns an external model with no table that carries a standalone audit, so that it runs on its own cron."""
    pairs = {key: value for key, value in properties.values.items() if key in ("cron", "cron_tz", "owner", "tags")}
    pairs |= _as_pairs(context, {"name": f"audit.{audit.name}", "kind": "EXTERNAL"}, audit.at)
    model = read_model(context.properties(pairs, audit.at), context.files.catalog)
    return replace(model, audits=(replace(audit, blocking=False),))


def _draft(context: LoadContext, properties: Properties, inline: AuditsByName, source: dict[str, Any]) -> Model:
    defaults, lexer = context.config.settings["model_defaults"], properties.lexer
    gateway = properties.text("gateway", context.config.gateway).lower()
    if gateway != context.config.gateway:
        raise properties.values["gateway"].error(
            "a model cannot have a gateway of its own. Give it a project of its own."
        )
    own = properties.raw("audits")
    calls = [*map(_audit_call, defaults["audits"]), *(lexer.items(own) if own else ())]
    for setting, field in _STATEMENT_DEFAULTS.items():
        source[field] = (*statements_of(defaults[setting], lexer.dialect), *source.get(field, ()))
    audits = use_audits(calls, {**context.audits, **inline}, properties)
    return read_model(properties, context.files.catalog, audits=audits, **source)


def statements_of(section: Section, dialect: str) -> list[Fragment]:
    """Returns the statements in a setting that lists SQL."""
    texts = [Fragment(item.read(str), item.at) for item in section]
    return [statement for text in texts for statement, _ in read_statements(text, lexer_for(dialect))]


def _with_blueprints(
    context: LoadContext, pairs: dict[str, Fragment], at: Location
) -> Iterator[tuple[Properties, dict[str, str]]]:
    """Yields the properties and the blueprint of each enabled model that a block makes."""
    if "name" not in pairs and context.config.settings["model_naming"]["infer_names"].read(bool, False):
        inferred = names.join(*PurePosixPath(at.path).with_suffix("").parts[1:][-3:])
        pairs = pairs | {"name": Fragment(names.table(inferred).sql(context.config.dialect), at)}
    pairs = context.defaults() | pairs
    general = context.properties(pairs, at)
    lexer, blueprints = general.lexer, []
    if given := general.get("blueprints"):
        items = lexer.items(given)
        for item in items if all(map(lexer.inside, items)) else [given]:
            blueprints.append({key: value.text for key, value in read_pairs(lexer.inside(item) or item, lexer).items()})
    for blueprint in blueprints or [{}]:
        properties = context.properties(pairs, at, blueprint) if blueprint else general
        if properties.flag("enabled", True):
            yield properties, blueprint


def _seed_source(context: LoadContext, properties: Properties, model_path: str) -> dict[str, Any]:
    options, root = kind_options(properties)[1], context.config.root
    given = options.require("path", "'../seeds/file.csv'")
    written = unquote(given.text)
    place = (
        root / written.removeprefix("$root/") if written.startswith("$root/") else (root / model_path).parent / written
    )
    path = os.path.relpath(place, root)
    if not place.is_file():
        raise given.error(f"the seed {path} does not exist. Its path counts from the model's folder, or from $root.")
    text = files.decode(files.read_bytes(root, path, files.MAX_SEED_BYTES), path, read_seed(options).encoding)
    return {"seed": path, "files": {path: context.keep(text.encode())}}


def _plain_draft(context: LoadContext, file: Fragment, block: Block) -> Model:
    query = block.require_query()
    if extra := block.before + block.after:
        raise extra[0].error("a file without a MODEL block holds one SELECT and nothing else.")
    directives = read_directives(file)
    given = {key: value.text for key, value in directives.values.items()}
    name = names.join(unquote(given.get("schema", PLAIN_SCHEMA)), PurePosixPath(file.at.path).stem)
    kind = (
        f"INCREMENTAL_BY_UNIQUE_KEY (unique_key ({given['unique_key'].strip('[]()')}))"
        if "unique_key" in given
        else "FULL"
    )
    own = {
        "name": names.table(name).sql(context.config.dialect),
        "kind": kind,
        "forward_only": str("unique_key" in given),
    }
    pairs = {"cron": Fragment(f"'{PLAIN_CRON}'", file.at)} | context.defaults()
    properties = context.properties(pairs | {key: Fragment(text, file.at) for key, text in own.items()}, file.at)
    lint = {rule: level.text.lower() for rule, level in directives.lint.items()}
    return _draft(
        context, properties, {}, {"query": query, "plain": True, "display_name": given.get("name", ""), "lint": lint}
    )


def _declared_drafts(
    context: LoadContext, declaration: Declaration, path: str, stored: dict[str, str]
) -> Iterator[Model]:
    function, given = declaration.function, as_document(declaration.properties)
    at, dialect = Location(path, function.__code__.co_firstlineno), given.get("dialect") or context.config.dialect
    returns_sql = bool(given.pop("is_sql", False))
    source: dict[str, Any] = {"function": function.__name__, "function_returns_sql": returns_sql, "files": stored}
    for setting, field in _STATEMENT_DEFAULTS.items():
        texts = [item if isinstance(item, str) else item.sql(dialect) for item in _listed(given.pop(setting, None))]
        source[field] = tuple(statements_of(Section(texts, at), dialect))
    if not returns_sql:
        given["depends_on"] = [
            *_listed(given.get("depends_on")),
            *resolved_tables(context.files.code_of(stored), function),
        ]
    pairs = _as_pairs(context, given, at)
    if not returns_sql and "kind" not in context.defaults():
        pairs.setdefault("kind", Fragment("FULL", at))
    for properties, blueprint in _with_blueprints(context, pairs, at):
        draft = _draft(
            context, properties, {}, source | {"blueprint": blueprint, "description": function.__doc__ or ""}
        )
        if not returns_sql and not (draft.kind.stores_rows or draft.kind.is_external):
            raise MeshError(f"a Python model that returns frames cannot be of kind {draft.kind.name}.", at)
        yield draft


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []


def _as_pairs(context: LoadContext, given: Mapping[str, Any], at: Location) -> dict[str, Fragment]:
    dialect = given.get("dialect") or context.config.dialect
    return {key: Fragment(as_property(key, value, dialect), at) for key, value in given.items() if value is not None}


def _audit_call(section: Section) -> Fragment:
    if isinstance(section.value, str):
        return Fragment(section.value.strip(), section.at)
    given = {key: value for key, value in section.read(dict[str, Any]).items() if key != "name"}
    return Fragment(as_call(section["name"].read(str), given, ""), section.at)
