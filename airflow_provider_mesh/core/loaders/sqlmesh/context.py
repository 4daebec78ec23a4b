"""What all of a project's models may use: defaults, audits, macros and Python files."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from airflow_provider_mesh.core.common.digests import digest
from airflow_provider_mesh.core.common.errors import Location, MeshError, located
from airflow_provider_mesh.core.common.secrets import MASK
from airflow_provider_mesh.core.loaders import files
from airflow_provider_mesh.core.loaders.config.config import Config
from airflow_provider_mesh.core.loaders.python_files import with_imports
from airflow_provider_mesh.core.loaders.sqlmesh.as_properties import as_property
from airflow_provider_mesh.core.loaders.sqlmesh.properties import Properties
from airflow_provider_mesh.core.model.definition import Audit
from airflow_provider_mesh.core.render.macros.expander import Expander
from airflow_provider_mesh.core.render.macros.scope import Scope, Sql
from airflow_provider_mesh.core.render.renderer import ProjectFiles
from airflow_provider_mesh.core.sql.lexer import Fragment, lexer_for, unquote

_JINJA_MACRO = re.compile(r"\{%-?\s*macro\s+(\w+).*?\{%-?\s*endmacro\s*-?%\}", re.DOTALL)
_NOT_PROPERTIES = ("audits", "pre_statements", "post_statements", "on_virtual_update")


class LoadContext:
    """The config, macros, audits and stored files that all models share while a project loads."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.contents: dict[str, bytes] = {}
        self.files = ProjectFiles(
            config.root, config.connection.catalog, self.contents.__getitem__, config.secret_variables
        )
        self.audits: dict[str, Audit | None] = {}
        self.jinja_macros: dict[str, str] = {}
        self.python_files: dict[str, str] = {}
        self.problems: list[MeshError] = []
        section = config.settings["model_defaults"]
        with located(section["dialect"].at):
            lexer_for(config.dialect)
        given = [*section.items(), ("time_column_format", config.settings["time_column_format"])]
        self._defaults = {
            key: Fragment(as_property(key, setting.value, config.dialect), setting.at)
            for key, setting in given
            if key not in _NOT_PROPERTIES and setting.value is not None
        }

    def defaults(self, *only: str) -> dict[str, Fragment]:
        """Returns the config's `model_defaults` as properties: the named ones, or all."""
        return {key: value for key, value in self._defaults.items() if not only or key in only}

    def properties(self, pairs: Mapping[str, Fragment], at: Location, blueprint: Mapping[str, str] = {}) -> Properties:
        """Returns a reader for these properties, which expands their macros."""
        given = pairs.get("dialect")
        with located(given.at if given else at):
            lexer = lexer_for(unquote(given.text).lower() if given else self.config.dialect)
        own = {name: Sql(value) for name, value in blueprint.items()}
        macro = self.files.code_of(self.python_files).macro
        # What a property expands to is stored, so a secret has no value there.
        hidden = dict.fromkeys(self.config.secret_variables, MASK)
        about = {"runtime_stage": "loading", "default_catalog": self.files.catalog}
        scope = Scope(lexer.dialect, {**self.config.variables, **hidden, **own, **about}, own, python_macro=macro)
        return Properties(pairs, at, lexer, Expander(scope).expand)

    def keep(self, content: bytes) -> str:
        """Stores a file's content, and returns its digest."""
        self.contents[name := digest(content)] = content
        return name

    def read_macros(self) -> None:
        """Loads the Jinja and Python macros, and the signals."""
        root, ignored = self.config.root, self.config.ignored
        for path in files.find(root, "macros", (".sql",), ignored):
            with self.reading(path):
                self.jinja_macros |= {
                    found[1]: found[0] for found in _JINJA_MACRO.finditer(files.read_text(root, path))
                }
        for path in [*files.find(root, "macros", (".py",), ignored), *files.find(root, "signals", (".py",), ignored)]:
            with self.reading(path):
                needed = self.keep_python(path)
                self.files.code_of(needed).load(path)
                self.python_files |= needed

    @contextmanager
    def reading(self, path: str) -> Iterator[None]:
        """Adds any error inside the block to `problems`, so that it stops only the models that need this file."""
        try:
            with files.blamed(path):
                yield
        except MeshError as error:
            self.problems.append(error)

    def keep_python(self, path: str) -> dict[str, str]:
        """Stores a Python file and the project's files that it imports, and returns their digests by path."""
        return {file: self.keep(text.encode()) for file, text in with_imports(self.config.root, path).items()}
