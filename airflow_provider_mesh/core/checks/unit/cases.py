"""Finds the tests in `tests/`."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from airflow_provider_mesh.core.common.errors import Location, MeshError, did_you_mean
from airflow_provider_mesh.core.common.yaml import Section, read_yaml
from airflow_provider_mesh.core.loaders import files
from airflow_provider_mesh.core.loaders.project import Project
from airflow_provider_mesh.core.sql import names
from airflow_provider_mesh.core.sql.lexer import Fragment


@dataclass(frozen=True)
class Case:
    """One unit test, as its YAML file has it."""

    name: str
    model: str
    body: Section

    @property
    def id(self) -> str:
        """The test's `file::name`."""
        return f"{self.body.at.path}::{self.name}"


@dataclass
class Suite:
    """A project's unit tests, and the errors of the test files that do not load."""

    cases: list[Case] = field(default_factory=list)
    problems: dict[str, MeshError] = field(default_factory=dict)
    """By the path of the file that does not load."""

    def narrowed(self, root: Path, targets: Sequence[str], patterns: Sequence[str]) -> "Suite":
        """Returns the tests in the targets (folders, files or `file::test`) whose id holds one of the globs."""
        ids = [*(case.id for case in self.cases), *self.problems]
        wanted = set() if targets else set(ids)
        for target in targets:
            path, _, test = target.partition("::")
            place = Path(path).resolve() if Path(path).exists() else root / path
            within = [test_id for test_id in ids if (root / test_id.partition("::")[0]).is_relative_to(place)]
            if not (found := [test_id for test_id in within if not test or test_id.partition("::")[2] in (test, "")]):
                raise MeshError(f"there is no test {target}. {did_you_mean(target, within or ids)}")
            wanted.update(found)
        cases = [case for case in self.cases if case.id in wanted and _matches(case, patterns)]
        problems = {path: error for path, error in self.problems.items() if path in wanted}
        if patterns and not cases and not problems:
            raise MeshError(f"no test matches {' or '.join(patterns)}.")
        return Suite(cases, problems)


def find_cases(project: Project) -> Suite:
    """Reads every test in the project's `tests/` folder."""
    suite, config = Suite(), project.config
    for path in files.find(config.root, "tests", (".yaml", ".yml"), config.ignored):
        try:
            text = files.read_text(config.root, path)
            if PurePosixPath(path).name.startswith("test") or _holds_tests(text):
                suite.cases += [_case(project, name, body) for name, body in _read(project, text, path).items()]
        except MeshError as error:
            suite.problems[path] = error
    return suite


def models_mentioned(project: Project, path: str) -> set[str]:
    """Returns the models that a test file names, as a guess at whose tests it holds when it does not load."""
    try:
        text = files.read_bytes(project.config.root, path).decode(errors="ignore").replace("\0", "")
    except MeshError:
        return set(project.models)
    words = set(re.findall(r"\w+", text.lower()))
    return {name for name in project.models if names.split(name)[2] in words}


def table_key(project: Project, written: str, section: Section) -> str:
    """Returns the table that a test names. A name without a schema may mean a model, as it does in a query."""
    key = names.read_key(written, project.config.dialect, project.files.catalog, section.at)
    if names.split(key)[1]:
        return key
    alike = [name for name in project.models if names.split(name)[2] == names.split(key)[2]]
    return alike[0] if len(alike) == 1 else key


def _read(project: Project, text: str, path: str) -> Section:
    if "{{" in text or "{%" in text:
        from airflow_provider_mesh.core.render.macros.jinja import ENVIRONMENT, render_template

        values = {
            "var": lambda name, default=None: project.config.variables.get(name.lower(), default),
            "gateway": lambda: project.config.gateway,
            "env_var": os.environ.get,
        }
        text = render_template(Fragment(text, Location(path)), values, ENVIRONMENT)
    return read_yaml(text, path)


def _case(project: Project, name: str, body: Section) -> Case:
    body.allow_only("model", "description", "inputs", "outputs", "vars", "gateway", "schema")
    if not body["model"].value:
        raise body.error("a test names its model, as in `model: shop.orders`.")
    return Case(name, table_key(project, body["model"].read(str), body["model"]), body)


def _holds_tests(text: str) -> bool:
    """Tells a file of tests from one with the rows of a fixture."""
    return all(re.search(rf"\b{key}\s*:", text) for key in ("model", "outputs"))


def _matches(case: Case, patterns: Sequence[str]) -> bool:
    return not patterns or any(fnmatchcase(case.id, f"*{pattern}*") for pattern in patterns)


@dataclass(frozen=True)
class CaseResult:
    """How one test ended."""

    case: Case
    failure: str = ""
    skipped: str = ""
    """Why it did not run."""

    def __str__(self) -> str:
        outcome = f"was skipped: {self.skipped}" if self.skipped else "failed:" if self.failure else "passed."
        details = "".join(f"\n  {line}" for line in self.failure.splitlines())
        return f"{self.case.body.at}: the test {self.case.name} of {self.case.model} {outcome}{details}"
