"""Renders the blocks between JINJA_QUERY_BEGIN and JINJA_END."""

import io
import re
import traceback
from functools import lru_cache, partial
from typing import Any

import jinja2
from jinja2.sandbox import SandboxedEnvironment

from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.render.macros.evaluator import Evaluator
from airflow_provider_mesh.core.render.macros.scope import Sql
from airflow_provider_mesh.core.sql.lexer import MAX_LENGTH, Fragment, lexer_for


class _Unprintable(jinja2.Undefined):
    """An undefined name that may be tested but not printed, so that a typo never becomes empty SQL."""

    __str__ = jinja2.Undefined._fail_with_undefined_error


ENVIRONMENT = SandboxedEnvironment(undefined=_Unprintable, extensions=["jinja2.ext.do", "jinja2.ext.loopcontrols"])
_compile = lru_cache(maxsize=256)(ENVIRONMENT.from_string)


def render_template(fragment: Fragment, values: dict[str, Any], environment: Any = None) -> str:
    """Renders Jinja in a sandbox. An error names the line of the file."""
    try:
        text = io.StringIO()
        for piece in (environment.from_string if environment else _compile)(fragment.text).generate(values):
            text.write(piece)
            if text.tell() > MAX_LENGTH:
                raise fragment.error(f"the Jinja expands to more than {MAX_LENGTH:,} characters.")
        return text.getvalue()
    except jinja2.TemplateSyntaxError as error:
        raise MeshError(f"Jinja cannot read this: {error.message}", fragment.at.below(error.lineno - 1)) from None
    except MeshError:
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        line = next((frame.lineno or 1 for frame in frames if frame.filename == "<template>"), 1)
        raise MeshError(f"Jinja failed: {error}.", fragment.at.below(line - 1)) from None


def render_jinja(fragment: Fragment, evaluator: Evaluator) -> str:
    """Renders a model's Jinja block, with its variables and the project's Jinja and Python macros."""
    scope = evaluator.scope

    def plain(value: Any) -> Any:
        return scope.as_text(value) if isinstance(value, Sql) else value

    values: dict[str, Any] = {name: plain(value) for name, value in scope.variables.items()} | {
        "this_model": scope.get("this_model"),
        "var": lambda name, default=None: plain(scope.get(name, default)),
        "blueprint_var": lambda name, default=None: plain(scope.blueprint.get(name.lower(), default)),
        "gateway": lambda: scope.get("gateway"),
        "resolve_table": scope.locate,
    }
    macros = "".join(scope.jinja_macros.values())
    source = macros + fragment.text
    for name in set(re.findall(r"(\w+)\(", " ".join(re.findall(r"\{[{%].*?[%}]\}", source, re.DOTALL)))) - set(values):
        if function := scope.python_macro(name):
            scope.trace.python_macros.add(name.lower())
            values[name] = partial(function, evaluator)
    if re.search(r"\{%-?\s*if\b", source):
        scope.trace.choices.append(lexer_for(scope.dialect).normalize(source))
    at = fragment.at.below(-macros.count("\n"))
    return render_template(Fragment(source, at), values).strip().removesuffix(";")
