"""Decides whether a rule is off, a warning or an error."""

import ast
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

from airflow_provider_mesh.core.checks.diagnostics import Diagnostic
from airflow_provider_mesh.core.checks.rules import RULES, SPELLINGS, Level, Rule
from airflow_provider_mesh.core.common.errors import Location, MeshError, did_you_mean
from airflow_provider_mesh.core.common.yaml import Section
from airflow_provider_mesh.core.loaders import files
from airflow_provider_mesh.core.loaders.config.config import Config
from airflow_provider_mesh.core.model.definition import Model

ALL = "all"
_MODEL_LEVELS = {"allow": Level.WARNING, "deny": Level.ERROR, "ignore": Level.OFF}
_CONFIG_LEVELS = {"rules": Level.ERROR, "warn_rules": Level.WARNING, "ignored_rules": Level.OFF}


class Levels:
    """The level of each rule: a model's own setting wins over the config's `linter`, and that over the default.

    Unless `strict`, wrong settings count as absent, so that they cannot stop a published model from running.
    """

    def __init__(self, config: Config, *, strict: bool = True) -> None:
        self._strict = strict
        self._config, self._section = config, config.settings["linter"]

    def of(self, rule: Rule, model: Model) -> Level:
        """Returns the rule's level for this model."""
        for spelling in rule.spellings:
            if spelling in model.lint:
                return _MODEL_LEVELS[model.lint[spelling]]
        if rule.default is Level.OFF and model.lint.get(ALL) == "ignore":
            return Level.OFF
        listed = (self._configured[spelling] for spelling in rule.spellings if spelling in self._configured)
        return next(listed, self._configured.get(ALL, Level.OFF) if rule.default is Level.OFF else rule.default)

    def apply(self, diagnostics: Iterable[Diagnostic], model: Model) -> list[Diagnostic]:
        """Returns the diagnostics that are not switched off, each at its level."""
        levelled = (replace(diagnostic, level=self.of(diagnostic.rule, model)) for diagnostic in diagnostics)
        return [diagnostic for diagnostic in levelled if diagnostic.level is not Level.OFF]

    def is_known(self, spelling: str) -> bool:
        """Tells whether this is a rule's code or name, or `all`."""
        return spelling in SPELLINGS or spelling == ALL or spelling in self._custom_rules

    def require_supported(self) -> None:
        """Raises if the config enables a rule that is written in Python."""
        for name, (written, at) in self._custom_rules.items() if self._configured else ():
            if self._configured.get(name, self._configured.get(ALL, Level.OFF)) is not Level.OFF:
                raise MeshError(
                    f"the config enables {written}, but rules written in Python are not supported. "
                    f"List '{name}' under linter.ignored_rules, and nowhere else.",
                    at,
                )

    @cached_property
    def _configured(self) -> dict[str, Level]:
        try:
            return self._read_settings()
        except MeshError:
            if self._strict:
                raise
            return {}

    def _read_settings(self) -> dict[str, Level]:
        self._section.allow_only("enabled", "use_project_index", *_CONFIG_LEVELS)
        if not self._section["enabled"].read(bool, False):
            return {}
        levels: dict[str, Level] = {}
        for key, level in _CONFIG_LEVELS.items():
            for name, entry in self._entries(self._section[key]):
                if level is Level.WARNING and levels.get(name) is Level.ERROR:
                    raise entry.error(f"'{name}' is under both rules and warn_rules. Keep one.")
                levels[name] = level
        return levels

    def _entries(self, section: Section) -> Iterable[tuple[str, Section]]:
        for entry in [section] if isinstance(section.value, str) else section:
            if not self.is_known(name := entry.read(str).lower()):
                raise entry.error(f"unknown rule '{entry.value}'. {suggest_rule(name)}")
            yield name, entry

    @cached_property
    def _custom_rules(self) -> dict[str, tuple[str, Location]]:
        """The classes in `linter/`, which are read but never run."""
        found = {}
        for path in files.find(self._config.root, "linter", (".py",), self._config.ignored):
            try:
                tree = ast.parse(files.read_text(self._config.root, path))
            except SyntaxError as error:
                raise MeshError(f"SyntaxError: {error.msg}", Location(path, error.lineno or 1)) from None
            for node in tree.body:
                bases = [ast.unparse(base).lower() for base in node.bases] if isinstance(node, ast.ClassDef) else []
                if isinstance(node, ast.ClassDef) and any(base.endswith("rule") or base in found for base in bases):
                    found[node.name.lower()] = node.name, Location(path, node.lineno)
        return found


def suggest_rule(spelling: str) -> str:
    """Returns a hint for a misspelt rule."""
    if spelling.startswith("ts"):
        return f"The codes are {', '.join(rule.code for rule in RULES)}."
    return did_you_mean(spelling, (known for known in SPELLINGS if not known.startswith("ts")))
