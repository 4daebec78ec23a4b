"""Renders a draft once, to learn what it reads and which variables, macros and files it needs."""

import ast
import re
from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace
from sqlglot import exp

from airflow_provider_mesh.core.audits.evaluation import check_for
from airflow_provider_mesh.core.common.digests import digest
from airflow_provider_mesh.core.common.errors import MeshError, did_you_mean, located
from airflow_provider_mesh.core.loaders.sqlmesh.context import LoadContext
from airflow_provider_mesh.core.loaders.sqlmesh.window_use import uses_window
from airflow_provider_mesh.core.model.definition import Audit, Model
from airflow_provider_mesh.core.render.renderer import Rendering, TableResolver
from airflow_provider_mesh.core.sql import references
from airflow_provider_mesh.core.sql.lexer import lexer_for

_ROWS = "__rows__"


class Analysed(NamedTuple):
    """A finished model, and the other tables from which its statements may bring rows into it."""

    model: Model
    read_in_statements: set[str]


def analyse(draft: Model, context: LoadContext) -> Analysed:
    """Finishes a draft with its parents, and the variables, macros and files that it needs."""
    config = context.config
    model = _with_needs(draft, context, set())
    rendering = Rendering(
        replace(model, variables=_non_secret_variables(context, config.variables)), context.files, TableResolver()
    )
    with located(draft.at):
        read = references.tables(rendering.query) if model.has_sql else []
        starred = references.starred_tables(rendering.query) if model.has_sql else []
        in_statements = _read_in_statements(rendering)
        # Rendered only for their errors and for the trace.
        rendering.statements(model.on_publish)
        for key in model.kind.unique_by:
            rendering.parse(key)
        _check_signals(model, context)
    trace = rendering.trace
    described = {rendering.key(table) for table in trace.described}
    parents = {*model.parents, *map(rendering.key, read), *described, *trace.located}
    # Before the audits are rendered, as they always see the window.
    is_windowed = uses_window(rendering)
    audits = tuple(_analyse_audit(audit, rendering) for audit in model.audits)
    if trace.variables & (config.variables.keys() - model.variables.keys()):
        model = _with_needs(draft, context, trace.variables)
    model = replace(
        model,
        parents=tuple(sorted(parents)),
        starred=tuple(sorted({*map(rendering.key, starred), *described})),
        uses_window=is_windowed,
        audits=audits,
    )
    return Analysed(model, in_statements)


def _read_in_statements(rendering: Rendering) -> set[str]:
    """Returns the tables that the pre-statements read, and the post-statements if one changes the model's own rows."""

    def written(statements: list[exp.Expr]) -> set[str]:
        return set(map(rendering.key, filter(None, map(references.written_table, statements))))

    before, after = rendering.before, rendering.statements(rendering.model.after)
    feeding = [*before, *after] if rendering.model.name in written(after) else before
    reading = [statement for statement in feeding if isinstance(statement, exp.DML) or statement.find(exp.Select)]
    return {rendering.key(table) for statement in reading for table in references.tables(statement)} - written(feeding)


def _with_needs(draft: Model, context: LoadContext, also: set[str]) -> Model:
    """Returns the draft with all variables, macros and files that it mentions, even in a branch not taken today."""
    words = _words(_texts(draft, context))
    jinja: dict[str, str] = {}
    fragments = [draft.query, *draft.before, *draft.after, *draft.on_publish, *(audit.query for audit in draft.audits)]
    is_jinja = any(fragment and fragment.jinja for fragment in fragments)
    while is_jinja and (
        new := {
            name: text for name, text in context.jinja_macros.items() if name.lower() in words and name not in jinja
        }
    ):
        jinja |= new
        words |= _words(new.values())
    code = context.files.code_of(context.python_files)
    calls_python = draft.signals or (context.python_files and words & code.macro_names())
    stored = (context.python_files if calls_python else {}) | draft.files
    if calls_python:
        words |= _words(code.sources.values())
    used = sorted((words | also) & context.config.variables.keys())
    return replace(
        draft,
        jinja_macros=dict(sorted(jinja.items())),
        files=stored,
        variables=_non_secret_variables(context, used),
        secret_variables=tuple(name for name in used if name in context.config.secret_variables),
    )


def _non_secret_variables(context: LoadContext, used: Iterable[str]) -> dict[str, object]:
    return {name: context.config.variables[name] for name in used if name not in context.config.secret_variables}


def _texts(model: Model, context: LoadContext) -> list[str]:
    fragments = [model.query, *model.before, *model.after, *model.on_publish]
    texts = [repr(model.kind), *model.blueprint.values(), *model.jinja_macros.values()]
    texts += [value for signal in model.signals for value in signal.arguments.values()]
    for audit in model.audits:
        fragments += [audit.query, *audit.preamble]
        texts += audit.arguments.values()
    code = [context.contents[name].decode() for path, name in model.files.items() if path != model.seed]
    return [*texts, *code, *(fragment.text for fragment in fragments if fragment)]


def _words(texts: Iterable[str]) -> set[str]:
    return set(re.findall(r"\w+", " ".join(texts).lower()))


def _check_signals(model: Model, context: LoadContext) -> None:
    code = context.files.code(model)
    for signal in model.signals:
        if not code.signal(signal.name):
            raise MeshError(f"unknown signal '{signal.name}'. {did_you_mean(signal.name, code.registry.signals)}")


def _macros_called(words: set[str], rendering: Rendering) -> list[str]:
    """Returns the source of the project's own macros among these words, and of all that they may call."""
    model = rendering.model
    python = rendering.files.code(model).reachable(words & rendering.trace.python_macros)
    jinja = model.jinja_macros.values() if words & set(map(str.lower, model.jinja_macros)) else ()
    return [*sorted(set(map(ast.unparse, python))), *jinja]


def _analyse_audit(audit: Audit, rendering: Rendering) -> Audit:
    """Returns the audit with the tables that it reads, and a key that changes whenever its meaning does."""
    normalize = lexer_for(audit.dialect).normalize
    written = [
        audit.query.text if audit.query else "",
        *(fragment.text for fragment in audit.preamble),
        *sorted(audit.arguments.values()),
    ]
    with located(audit.at):
        if audit.query:
            trees: list[exp.Expr] = [check_for(audit, rendering, exp.table_(_ROWS)).offenders]
        else:
            trees = [rendering.parse(text, audit.at) for text in audit.arguments.values()]
    reads = {rendering.key(table) for tree in trees for table in references.tables(tree)} - {_ROWS}
    words = _words(written)
    macros = _macros_called(words, rendering)
    words |= _words(macros)
    variables = {name: value for name, value in sorted(rendering.model.variables.items()) if name in words}
    rule = [
        audit.name,
        audit.blocking,
        sorted((name, normalize(text)) for name, text in audit.arguments.items()),
        normalize(written[0]),
    ]
    key = digest([*rule, [normalize(fragment.text) for fragment in audit.preamble], variables, *macros])
    return replace(audit, key=key, reads=tuple(sorted(reads)))
