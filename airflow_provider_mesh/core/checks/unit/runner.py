"""Runs tests: loads the inputs, runs the model on them, and compares each output."""

import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import count

from msgspec import structs
from sqlglot import exp

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.checks.types.explain import explained
from airflow_provider_mesh.core.checks.unit.cases import Case, CaseResult, table_key
from airflow_provider_mesh.core.checks.unit.comparison import difference
from airflow_provider_mesh.core.checks.unit.fixtures import read_fixture
from airflow_provider_mesh.core.checks.unit.known_columns import KnownColumns
from airflow_provider_mesh.core.checks.unit.sandbox import Sandbox
from airflow_provider_mesh.core.common.errors import MeshError, did_you_mean, located
from airflow_provider_mesh.core.common.time.moments import read_end, read_start
from airflow_provider_mesh.core.common.time.spans import DAY, Span
from airflow_provider_mesh.core.common.yaml import Section
from airflow_provider_mesh.core.loaders.project import Project
from airflow_provider_mesh.core.model.definition import Model
from airflow_provider_mesh.core.render.python_models import python_rows
from airflow_provider_mesh.core.render.renderer import Rendering, TableResolver
from airflow_provider_mesh.core.warehouse.base import LocalRows

_TIME_VARIABLES = ("start", "end", "execution_time", "latest")


def run_cases(project: Project, cases: Iterable[Case]) -> Iterator[CaseResult]:
    """Runs the tests in one in-memory database, and yields the result of each."""
    with closing(Sandbox(project.config)) as sandbox:
        known = KnownColumns(project, sandbox)
        for case in cases:
            if case.model in project.problems:
                yield CaseResult(case, str(project.problems[case.model]))
            elif case.model not in project.models:
                yield CaseResult(case, skipped=f"there is no such model. {did_you_mean(case.model, project.models)}")
            else:
                try:
                    yield CaseResult(case, "\n".join(_Test(project, case, sandbox, known).differences()))
                except MeshError as error:
                    yield CaseResult(case, str(error))


class _Test(TableResolver):
    """One test as it runs. It has the model read the test's inputs in place of its parents."""

    def __init__(self, project: Project, case: Case, sandbox: Sandbox, known: KnownColumns) -> None:
        self._project, self._body, self._sandbox, self._known = project, case.body, sandbox, known
        self._model = project.models[case.model]
        self._inputs: dict[str, exp.Table] = {}
        self._numbers = count()
        given = self._body["vars"]
        self._variables = {key.lower(): variable.value for key, variable in given.items() if key not in _TIME_VARIABLES}
        self._stopped_at = _moment(given["execution_time"])
        start, end = _moment(given["start"]), _moment(given["end"], inclusive=True)
        self._span = Span(start or 0, DAY if end is None else end)

    def differences(self) -> list[str]:
        """Runs the model, and describes each output that is not as expected."""
        outputs = self._body["outputs"]
        outputs.allow_only("query", "ctes", "partial")
        if outputs["query"].value is None and not outputs["ctes"].value:
            raise outputs.error("a test expects the rows of `query`, or of some `ctes`.")
        if not (self._model.has_sql or self._model.function):
            raise self._body["model"].error(f"a model of kind {self._model.kind.name} has no query to test.")
        with self._sandbox.for_one_test(self._stopped_at):
            self._load_inputs()
            found = [self._compare(*output, outputs["partial"].read(bool, False)) for output in self._outputs(outputs)]
        return list(filter(None, found))

    def relation(self, name: str, reader: Rendering) -> exp.Expr | None:
        if name in self._inputs:
            return self._inputs[name].copy()
        model = self._project.models.get(name)
        return self._render(model).query if model and model.kind.is_inlined else None

    def columns(self, name: str, reader: Rendering) -> dict[str, exp.DataType] | None:
        relation = self.relation(name, reader)
        return self._types(relation) if relation else None

    def _load_inputs(self) -> None:
        model, inputs = self._model, self._body["inputs"]
        given = {self._key(written, section): section for written, section in inputs.items()}
        if model.reads_itself:
            given.setdefault(model.name, replace(inputs, value=[]))
        if parent := next(self._missing_inputs(model, given), None):
            raise inputs.error(f"{model.name} reads {parent}, so the test has to give its rows.")
        for key, section in given.items():
            known = self._known.of(key)
            fixture = read_fixture(section, known, self._project.config.root, self._sandbox)
            if known and all(known.values()) and not self._known.may_have_more(key):
                fixture.require_columns_among(list(fixture.types))
            self._inputs[key] = exp.table_(f"input {key}", quoted=True)
            fixture.load(self._sandbox, self._inputs[key])

    def _key(self, written: str, section: Section) -> str:
        with located(section.at):
            key = Rendering(self._model, self._project.files).key(written)
        return key if key in self._model.parents else table_key(self._project, written, section)

    def _missing_inputs(self, reader: Model, given: dict[str, Section]) -> Iterator[str]:
        for key in reader.parents:
            if key not in given:
                parent = self._project.models.get(key)
                yield from self._missing_inputs(parent, given) if parent and parent.kind.is_inlined else [key]

    def _outputs(self, outputs: Section) -> Iterator[tuple[str, exp.Table, bool, Section]]:
        """Yields each output's label, its rows, whether their order counts, and what is expected."""
        with located(self._model.at):
            rendering = self._render(self._model)
            for statement in rendering.before:
                if isinstance(statement, exp.Create) and statement.kind in ("FUNCTION", "MACRO"):
                    self._sandbox.execute(statement)
            query = rendering.query if self._model.has_sql else None
            for name, section in outputs["ctes"].items():
                rows, ordered = _cte_rows(query, name, section)
                yield f"the CTE {name}", self._run(rows), ordered, section
            if outputs["query"].value is not None:
                result = query or sql.everything(python_rows(rendering, self._sandbox, self._new_table))
                yield "the query", self._run(result), bool(result.args.get("order")), outputs["query"]

    def _run(self, query: exp.Query) -> exp.Table:
        try:
            self._sandbox.load(table := self._new_table(), LocalRows(query))
            self._sandbox.columns(query)  # Staging renames a duplicate column, where a build refuses it.
        except MeshError as error:
            raise explained(error, self._model) from None
        return table

    def _compare(self, label: str, result: exp.Table, ordered: bool, section: Section, partial: bool) -> str:
        types = {name.lower(): kind for name, kind in self._types(result).items()}
        expected = read_fixture(section, dict(types), self._project.config.root, self._sandbox)
        expected = replace(expected, partial=expected.partial or partial)
        found = difference(self._sandbox, result, types, expected, ordered=ordered)
        return found and f"{section.at}: {label}: {found}"

    def _render(self, model: Model) -> Rendering:
        secret = tuple(name for name in model.secret_variables if name not in self._variables)
        model = structs.replace(model, variables=model.variables | self._variables, secret_variables=secret)
        rendering = Rendering(model, self._project.files, self, self._span, self._stopped_at or 0, "testing")
        # A test may also set what is otherwise derived, such as start_ds.
        rendering.expander.scope.variables.update(self._variables)
        return rendering

    def _types(self, rows: exp.Expr) -> dict[str, exp.DataType]:
        return {name: sql.data_type(kind, self._sandbox.dialect) for name, kind in self._sandbox.columns(rows).items()}

    def _new_table(self) -> exp.Table:
        return exp.table_(f"_result_{next(self._numbers)}")


def _moment(section: Section, *, inclusive: bool = False) -> int | None:
    read = read_end if inclusive else read_start
    with located(section.at):
        return None if section.value is None else read(str(section.value), int(time.time()))


def _cte_rows(query: exp.Query | None, name: str, section: Section) -> tuple[exp.Query, bool]:
    ctes = {cte.alias.lower(): cte for cte in query.ctes} if query else {}
    if not query or not (cte := ctes.get(name.lower())):
        raise section.error(f"the model has no CTE of that name. {did_you_mean(name, ctes)}")
    rows = sql.everything(exp.Table(this=cte.args["alias"].this.copy()))
    rows.set("with_", query.args["with_"].copy())
    return rows, bool(cte.this.args.get("order"))
