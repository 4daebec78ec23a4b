"""A config file's text as a document: Jinja first, then YAML.

What `{{ env_var('X') }}` prints is put in after the YAML is read, so that no character in it can break the document.
"""

import getpass
import json
import os
import re
from dataclasses import replace
from typing import Any

from airflow_provider_mesh.core.common import secrets
from airflow_provider_mesh.core.common.errors import Location, MeshError
from airflow_provider_mesh.core.common.yaml import Section, read_yaml
from airflow_provider_mesh.core.sql.lexer import Fragment

_PLACEHOLDER = re.compile(r"meshenv(\d+)x")


class _EnvValue(str):
    """An environment variable's value that remembers the variable's name."""

    name: str


class ConfigReader:
    """Reads config files, and records which environment variables they use."""

    def __init__(self, unset: str | None = None) -> None:
        """Takes the value to use for a missing environment variable, which is otherwise an error."""
        self._unset = unset
        self.own_variables: dict[str, str] = {}
        """The variables of `.env` and of the user's `env_vars`, which win over the process's."""
        self.variables_read: set[str] = set()
        self._printed: list[str] = []

    def variable(self, name: str) -> str | None:
        """Returns an environment variable, and notes that the config depends on it."""
        self.variables_read.add(name)
        if (value := self.own_variables.get(name, os.environ.get(name))) is not None:
            secrets.notice(name, value)
        return value

    def read(self, text: str, path: str) -> Section:
        """Returns a file's document, with placeholders where it prints environment variables."""
        if "{{" in text or "{%" in text:
            from airflow_provider_mesh.core.render.macros.jinja import ENVIRONMENT, render_template

            values = {"env_var": self._env_var, "user": getpass.getuser}
            environment = ENVIRONMENT.overlay(finalize=self._placeholder)
            text = render_template(Fragment(text, Location(path)), values, environment)
        document = read_yaml(text, path)
        document.read(dict[Any, Any], {})
        return document

    def filled(self, section: Section, *, typed: bool = False) -> Section:
        """Returns the section with values in place of its placeholders. Only now is a missing variable an error."""
        value = section.value
        if isinstance(value, dict):
            value = {self._fill(str(key), section): self.filled(section[key], typed=typed).value for key in value}
        elif isinstance(value, list):
            value = [self.filled(item, typed=typed).value for item in section]
        elif isinstance(value, str):
            is_bare = typed and _PLACEHOLDER.fullmatch(value) and not getattr(section.node, "style", "")
            value = self._fill(value, section)
            secrets.notice(section.name.rpartition(".")[2], value)
            if is_bare and not secrets.collected_in(value):
                value = scalar(value)
        return replace(section, value=value)

    def with_env_var_calls(self, text: str) -> str:
        """Returns text from an unfilled document with its `env_var` calls put back, so that it can be read again."""
        for name in sorted(self.variables_read):
            # A config in Python has put the value itself there.
            if value := self.variable(name):
                text = text.replace(json.dumps(value), f'"{self._placeholder(self._env_var(name))}"')
        return _PLACEHOLDER.sub(lambda placeholder: f"{{{{ env_var({self._printed[int(placeholder[1])]!r}) }}}}", text)

    def _fill(self, text: str, section: Section) -> str:
        def value_of(placeholder: re.Match[str]) -> str:
            if (value := self.variable(name := self._printed[int(placeholder[1])])) is None:
                if self._unset is not None:
                    return self._unset
                fix = f"Set it, or give a default: env_var('{name}', '...')."
                raise MeshError(f"the environment variable {name} is not set. {fix}", section.at)
            return value

        return _PLACEHOLDER.sub(value_of, text)

    def _env_var(self, name: str, default: Any = None) -> Any:
        if self.variable(name) is None and default is not None:
            return default
        value = _EnvValue(self.variable(name) or "")
        value.name = name
        return value

    def _placeholder(self, value: Any) -> Any:
        if not isinstance(value, _EnvValue):
            return value
        self._printed.append(value.name)
        return f"meshenv{len(self._printed) - 1}x"


def scalar(text: str) -> Any:
    """Returns a number or a flag where YAML would read one, and otherwise the text."""
    return read_yaml(text, "").value if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?|(?i:true|false)", text) else text


def merged(base: Any, over: Any) -> Any:
    """Returns `base` with `over` laid on it. Mappings are merged at every depth."""
    if isinstance(base, dict) and isinstance(over, dict):
        return base | {key: merged(base.get(key), value) for key, value in over.items()}
    return base if over is None else over
