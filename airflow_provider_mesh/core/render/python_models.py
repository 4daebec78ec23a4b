"""Runs a Python model, and a model's signals."""

import inspect
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from sqlglot import exp

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.common.time.spans import Span, Spans, instant, intersect, union
from airflow_provider_mesh.core.render.macros.evaluator import ExecutionContext, literal_value
from airflow_provider_mesh.core.render.python.code import waiting_for_warehouse
from airflow_provider_mesh.core.render.renderer import Rendering
from airflow_provider_mesh.core.warehouse.base import LocalRows, Warehouse


def python_rows(rendering: Rendering, warehouse: Warehouse, new_table: Callable[[], exp.Table]) -> exp.Expr:
    """Runs a Python model, stages each frame that it returns or yields, and returns the rows of them all."""
    model, span, now = rendering.model, rendering.span, instant(rendering.now)
    context = ExecutionContext(rendering.expander, warehouse)
    times = {
        "start": instant(span.start),
        "end": instant(span.end) - timedelta(microseconds=1),
        "execution_time": now,
        "latest": now,
    }
    given = {name: context.var(name) for name in (*model.variables, *model.secret_variables, *model.blueprint)}
    code = rendering.files.code(model)
    staged = None
    with code.running():
        result = _call(rendering.function, given | times | {"context": context}, "context")
        for part in result if inspect.isgenerator(result) else [result]:
            if part is None:
                raise MeshError("the function returned nothing. Return a frame, or `yield from ()` for no rows.")
            table = _stage(part, rendering, warehouse, new_table())
            if staged is None:
                staged = table
            else:
                columns = warehouse.columns(table)
                warehouse.execute(sql.insert(staged, columns, sql.everything(table)))
    if staged is None and not model.columns:
        raise MeshError("the function gave no frame, and the model declares no columns. Add columns={...}.")
    return staged or sql.empty_table(model.columns, model.dialect)


def _stage(part: Any, rendering: Rendering, warehouse: Warehouse, table: exp.Table) -> exp.Table:
    model = rendering.model
    if isinstance(part, str | exp.Expr):
        query = rendering.parse(part if isinstance(part, str) else part.sql(model.dialect))
        rendering.trace.sent.append(query)
        with waiting_for_warehouse():
            warehouse.create_table(table, query)
        return table
    present = {str(name).lower() for name in getattr(part, "columns", ())}

    def staged(name: str, value: exp.Expr) -> exp.Expr:
        """Casts to the declared type, as pandas may guess another for each frame."""
        return sql.cast(value, sql.staged_as(sql.data_type(model.columns[name], model.dialect))).as_(name, quoted=True)

    if not present and model.columns:
        nulls = [staged(name, exp.null()) for name in model.columns]
        warehouse.load(table, LocalRows(exp.select(*nulls).where(exp.false())))
    else:
        casts = [staged(name, sql.column(name)) for name in model.columns if name.lower() in present]
        warehouse.load(table, LocalRows(sql.select(casts or [exp.Star()], exp.table_("_frame")), {"_frame": part}))
    return table


def signalled(rendering: Rendering, warehouse: Warehouse, spans: Spans) -> Spans:
    """Returns the parts of the spans for which every signal says that the data is ready."""
    model, code = rendering.model, rendering.files.code(rendering.model)
    for signal in model.signals:
        function = code.signal(signal.name)
        if not function or not spans:
            return ()
        pieces = [piece for span in spans for piece in model.unit.cut(span, 1)] if model.windowed else [spans[-1]]
        batch = [(instant(piece.start), instant(piece.end)) for piece in pieces]
        given = {name: literal_value(rendering.parse(text)) for name, text in signal.arguments.items()}
        context = ExecutionContext(rendering.expander, warehouse)
        ready = _call(function, given | {"batch": batch, "context": context}, "batch")
        if isinstance(ready, list) and model.windowed:
            spans = intersect(spans, union(Span(int(start.timestamp()), int(end.timestamp())) for start, end in ready))
        elif not ready:
            return ()
    return spans


def _call(function: Callable[..., Any], offered: dict[str, Any], lead: str) -> Any:
    """Calls a function with the offered arguments that it names. Its first parameter gets `lead` under any name."""
    parameters = inspect.signature(function).parameters
    named = [name for name, param in parameters.items() if param.kind not in (param.VAR_KEYWORD, param.VAR_POSITIONAL)]
    if named and lead not in named and named[0] not in offered:
        offered = {named[0] if name == lead else name: value for name, value in offered.items()}
    takes_all = any(param.kind is param.VAR_KEYWORD for param in parameters.values())
    return function(**{name: value for name, value in offered.items() if takes_all or name in named})
