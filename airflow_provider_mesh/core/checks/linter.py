"""The rules that need only the project's files."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

from sqlglot import exp

from airflow_provider_mesh.core.checks import rules
from airflow_provider_mesh.core.checks.diagnostics import Diagnostic
from airflow_provider_mesh.core.checks.levels import Levels, suggest_rule
from airflow_provider_mesh.core.checks.places import place_in_file, place_of
from airflow_provider_mesh.core.checks.unit.cases import find_cases
from airflow_provider_mesh.core.common.errors import Location
from airflow_provider_mesh.core.loaders.project import Project
from airflow_provider_mesh.core.model.definition import Model
from airflow_provider_mesh.core.render.renderer import Rendering

Findings = Iterator[tuple[Location, str, str]]
"""The place, the message and the hint of each finding."""

_DECLARE_SOURCES = "Declare it in external_models.yaml, or run: mesh create_external_models"


def lint(project: Project, chosen: Iterable[str], levels: Levels) -> Iterator[Diagnostic]:
    """Yields the findings of the enabled rules on the chosen models."""
    levels.require_supported()
    linter = _Linter(project)
    for name in sorted(chosen):
        model = project.models[name]
        rendering = Rendering(model, project.files) if model.has_sql else None
        for rule, check in linter.checks.items():
            if (level := levels.of(rule, model)) is not rules.Level.OFF:
                yield from (Diagnostic(rule, name, *finding, level) for finding in check(model, rendering))


def unknown_rules(project: Project, chosen: Iterable[str], levels: Levels) -> Iterator[Diagnostic]:
    """Yields an error for each unknown rule that a model names. A misspelt `deny` would guard nothing."""
    for name in sorted(chosen):
        model = project.models[name]
        for spelling in model.lint:
            if not levels.is_known(spelling):
                at = place_in_file(project.config.root, model, spelling)
                shown = spelling.upper() if spelling.startswith("ts") else spelling
                yield Diagnostic(rules.UNKNOWN_RULE, name, at, f"there is no rule '{shown}'.", suggest_rule(spelling))


class _Linter:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._reported_owners: set[str] = set()
        self.checks: dict[rules.Rule, Callable[[Model, Rendering | None], Findings]] = {
            rules.SELECT_STAR: self._select_star,
            rules.UNEXPANDABLE_STAR: self._unexpandable_star,
            rules.NO_AUDITS: self._no_audits,
            rules.NO_UNIT_TEST: self._no_unit_test,
            rules.UNDECLARED_SOURCE: self._undeclared_source,
            rules.UNNAMED_PROJECTION: self._unnamed_projection,
            rules.NULL_THRESHOLD: self._null_threshold,
            rules.UNKNOWN_OWNER: self._unknown_owner,
        }

    def _select_star(self, model: Model, rendering: Rendering | None) -> Findings:
        # A macro such as @STAR gives a * only while the columns are unknown.
        if rendering and rendering.query.is_star and (model.query is None or "*" in model.query.text):
            star = next((projection for projection in rendering.query.selects if projection.is_star), rendering.query)
            yield _place(model, star), "the outermost SELECT has a *.", "List the columns."

    def _unexpandable_star(self, model: Model, _: Rendering | None) -> Findings:
        for key in model.starred:
            parent = self._project.models.get(key)
            if self._is_undeclared(key) or (parent and parent.kind.is_external and not parent.columns):
                yield place_of(model, key), f"a * reads {key}, whose columns are not declared.", _DECLARE_SOURCES

    def _no_audits(self, model: Model, _: Rendering | None) -> Findings:
        if model.kind.has_relation and not model.audits:
            yield model.at, "it has no audits.", "Add one, as in: audits (not_null(columns := (id)))"

    def _no_unit_test(self, model: Model, _: Rendering | None) -> Findings:
        if (model.has_sql or model.function) and model.name not in self._tested:
            yield model.at, "it has no unit test.", "Add one to a YAML file in tests/."

    def _undeclared_source(self, model: Model, _: Rendering | None) -> Findings:
        for key in filter(self._is_undeclared, model.parents):
            yield place_of(model, key), f"it reads {key}, which is not a model.", _DECLARE_SOURCES

    def _unnamed_projection(self, model: Model, rendering: Rendering | None) -> Findings:
        seen = set()
        for projection in rendering.query.selects if rendering else ():
            if not (name := projection.output_name.lower()):
                yield _place(model, projection), f"{projection.sql(model.dialect)} has no name.", "Name it with AS."
            elif name in seen and not projection.is_star:
                yield _place(model, projection), f"two columns are named '{name}'.", "Give one of them another name."
            seen.add(name)

    def _null_threshold(self, model: Model, _: Rendering | None) -> Findings:
        for audit in model.audits:
            if audit.query or not audit.name.startswith("not_null_proportion") or "threshold" not in audit.arguments:
                continue
            given = Rendering(model, self._project.files).parse(audit.arguments["threshold"], audit.at).unnest()
            if given.is_number and (share := float(given.to_py())) > 0.5:
                yield (
                    audit.at,
                    f"not_null_proportion with the threshold {share:g} lets up to {share * 100:g}% of the rows be "
                    f"NULL. SQLMesh reads it as: more than {share * 100:g}% of the rows are not NULL.",
                    f"For SQLMesh's reading, write threshold := {1 - share:g}. Otherwise ignore this rule.",
                )

    def _unknown_owner(self, model: Model, _: Rendering | None) -> Findings:
        config = self._project.config
        for owner in config.alerts.unknown_owners({model.owner} - self._reported_owners - {""}):
            self._reported_owners.add(owner)
            yield (
                place_in_file(config.root, model, owner),
                f"the owner '{owner}' matches no user, so its alerts go to the global targets.",
                "Add it to `users` in the config, or correct the name.",
            )

    def _is_undeclared(self, key: str) -> bool:
        return key not in self._project.models and key not in self._project.problems

    @cached_property
    def _tested(self) -> set[str]:
        return {case.model for case in find_cases(self._project).cases}


def _place(model: Model, node: exp.Expr) -> Location:
    """Returns a node's place in the file. Macros keep the lines around them, so the parser's lines are the file's."""
    line = next((part.meta["line"] for part in node.walk(bfs=False) if "line" in part.meta), 1)
    return model.query.at.below(min(line - 1, model.query.text.count("\n"))) if model.query else model.at
