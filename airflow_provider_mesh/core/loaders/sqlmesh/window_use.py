"""Finds out whether a model refers to the bounds of its batch, in any branch that it might take."""

import re
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from airflow_provider_mesh.core.model.definition import Model
from airflow_provider_mesh.core.render.macros.scope import mentioned_names
from airflow_provider_mesh.core.render.python import variables
from airflow_provider_mesh.core.render.renderer import Rendering
from airflow_provider_mesh.core.sql.lexer import Fragment, lexer_for

_WINDOW_MACRO = re.compile(r"(start|end)_(ds|date|ts|dtntz|tstz|dt|epoch|millis|hour)")
_DEFINITION = re.compile(r"@def\(\s*(\w+)\s*,", re.IGNORECASE)


def uses_window(rendering: Rendering) -> bool:
    """Tells whether a rendered model refers to its batch's start or end.

    The trace has the names that were computed, and the source has the branches that were not taken.
    """
    model = rendering.model
    names: set[str] = set()
    redefined: set[str] = set()
    for fragment in _fragments(model):
        names |= _names_in(fragment, model) - redefined
        if definition := _DEFINITION.match(fragment.text):
            redefined.add(definition[1].lower())
    names |= rendering.trace.variables - redefined
    code = rendering.files.code(model)
    if model.function:
        if not model.function_returns_sql and variables.takes_bounds(code, rendering.function):
            return True
        names |= variables.names_read(code, rendering.function)
    followed: set[str] = set()
    while macros := (names & code.macro_names()) - followed:
        followed |= macros
        for name in macros:
            names |= variables.names_read(code, code.registry.macros[name]) - redefined
    return variables.ALL in names or any(map(_WINDOW_MACRO.fullmatch, names))


def _fragments(model: Model) -> Iterator[Fragment]:
    """Yields the model's pieces of SQL, in the order in which they are expanded."""
    yield from filter(None, (*model.before, model.query, *model.after, *model.on_publish))
    for option in (*msgspec.structs.astuple(model.kind), *model.blueprint.values()):
        for text in option if isinstance(option, tuple) else [option]:
            if isinstance(text, str) and re.search(r"@[\w{]", text):
                yield Fragment(text, model.at)


def _names_in(fragment: Fragment, model: Model) -> set[str]:
    """Returns the variables and macros that a fragment refers to."""
    return _names_in_jinja(fragment, model) if fragment.jinja else _names_in_sql(fragment.text, model.dialect)


def _names_in_sql(text: str, dialect: str) -> set[str]:
    if "@" not in text:
        return set()
    # A string is left as it is, unless it is a template: @'...', or the argument of @SQL.
    return mentioned_names(lexer_for(dialect).without_strings(text, unless_after=r"@|@(sql|var)\(\s*"))


def _names_in_jinja(fragment: Fragment, model: Model) -> set[str]:
    from jinja2 import TemplateSyntaxError, meta, nodes

    from airflow_provider_mesh.core.render.macros.jinja import ENVIRONMENT

    def names_in(source: str) -> set[str]:
        template = ENVIRONMENT.parse(source)
        # What is written into a SQL comment has no effect, but a tag inside one has.
        bare = lexer_for(model.dialect).without_comments(Fragment(source, fragment.at)).text
        with suppress(TemplateSyntaxError):
            template = ENVIRONMENT.parse(bare) if bare.count("{%") == source.count("{%") else template
        found = {name.lower() for name in meta.find_undeclared_variables(template)}
        for call in template.find_all(nodes.Call):
            if call.node == nodes.Name("var", "load") and call.args and isinstance(call.args[0], nodes.Const):
                found.add(str(call.args[0].value).lower())
        found |= mentioned_names(" ".join(str(constant.value) for constant in template.find_all(nodes.Const)))
        return found | _names_in_sql(
            " ".join(data.data for data in template.find_all(nodes.TemplateData)), model.dialect
        )

    names, uncalled = names_in(fragment.text), {name.lower(): text for name, text in model.jinja_macros.items()}
    while called := names & uncalled.keys():
        for name in called:
            names |= names_in(uncalled.pop(name))
    return names
