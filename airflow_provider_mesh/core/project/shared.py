"""What all of a project's models may use: defaults, audits, macros and Python files."""

import ast
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import PurePosixPath

from airflow_provider_mesh.core.digests import digest
from airflow_provider_mesh.core.errors import Location, MeshError, located
from airflow_provider_mesh.core.macros.expander import Expander
from airflow_provider_mesh.core.macros.lexer import Fragment, lexer_for, unquote
from airflow_provider_mesh.core.macros.scope import Scope, Sql
from airflow_provider_mesh.core.model import Audit
from airflow_provider_mesh.core.project import files
from airflow_provider_mesh.core.project.as_properties import as_property
from airflow_provider_mesh.core.project.config import Config
from airflow_provider_mesh.core.properties import Properties
from airflow_provider_mesh.core.rendering import Library

_JINJA_MACRO = re.compile(r"\{%-?\s*macro\s+(\w+).*?\{%-?\s*endmacro\s*-?%\}", re.DOTALL)
_NOT_PROPERTIES = ("audits", "pre_statements", "post_statements", "on_virtual_update")


class Shared:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.contents: dict[str, bytes] = {}
        self.library = Library(
            config.root, config.connection.catalog, self.contents.__getitem__, config.secret_variables
        )
        self.audits: dict[str, Audit | None] = {}
        self.jinja_macros: dict[str, str] = {}
        self.python_files: dict[str, str] = {}
        self.problems: list[MeshError] = []
        section = config.settings["model_defaults"]
        with located(section["dialect"].at):
            lexer_for(config.dialect)
        self._defaults = {
            key: Fragment(as_property(key, one.value, config.dialect), one.at)
            for key, one in [*section.items(), ("time_column_format", config.settings["time_column_format"])]
            if key not in _NOT_PROPERTIES and one.value is not None
        }

    def defaults(self, *only: str) -> dict[str, Fragment]:
        return {key: value for key, value in self._defaults.items() if not only or key in only}

    def properties(self, pairs: Mapping[str, Fragment], at: Location, blueprint: Mapping[str, str] = {}) -> Properties:
        given = pairs.get("dialect")
        with located(given.at if given else at):
            lexer = lexer_for(unquote(given.text).lower() if given else self.config.dialect)
        own = {name: Sql(value) for name, value in blueprint.items()}
        macro = self.library.code_of(self.python_files).macro
        scope = Scope(
            lexer.dialect, {**self.config.variables, **own, "runtime_stage": "loading"}, own, python_macro=macro
        )
        return Properties(pairs, at, lexer, Expander(scope).expand)

    def keep(self, content: bytes) -> str:
        self.contents[name := digest(content)] = content
        return name

    def read_macros(self) -> None:
        root, ignored = self.config.root, self.config.ignored
        for path in files.find(root, "macros", (".sql",), ignored):
            with self.reading(path):
                self.jinja_macros |= {
                    found[1]: found[0] for found in _JINJA_MACRO.finditer(files.read_text(root, path))
                }
        for path in [*files.find(root, "macros", (".py",), ignored), *files.find(root, "signals", (".py",), ignored)]:
            with self.reading(path):
                needed = self.with_imports([path])
                self.library.code_of(needed).load(path)
                self.python_files |= needed

    @contextmanager
    def reading(self, path: str) -> Iterator[None]:
        """A file that does not load is noted, and stops nothing that does not need it."""
        try:
            yield
        except MeshError as error:
            self.problems.append(MeshError(error.message, error.at or Location(path)))

    def with_imports(self, paths: Iterable[str]) -> dict[str, str]:
        """The digests of these Python files, and of the project's files that they import."""
        found: dict[str, str] = {}
        waiting = list(paths)
        while waiting:
            if (path := waiting.pop()) not in found:
                text = files.read_text(self.config.root, path)
                found[path] = self.keep(text.encode())
                waiting += [one for one in _imported_paths(text, path) if (self.config.root / one).is_file()]
        return dict(sorted(found.items()))


def _imported_paths(text: str, path: str) -> Iterator[str]:
    """Every file that the imports could mean."""
    try:
        tree = ast.parse(text)
    except SyntaxError as error:
        raise MeshError(f"SyntaxError: {error.msg}", Location(path, error.lineno or 1)) from None
    package = list(PurePosixPath(path).parent.parts)
    modules = [package]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            modules += [alias.name.split(".") for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) + 1 - node.level] if node.level else []
            modules += [[*base, *filter(None, (node.module or "").split(".")), alias.name] for alias in node.names]
    for parts in modules:
        for length in range(1, len(parts) + 1):
            yield "/".join(parts[:length]) + ".py"
            yield "/".join(parts[:length]) + "/__init__.py"
