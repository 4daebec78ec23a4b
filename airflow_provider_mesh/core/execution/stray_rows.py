"""Tells a time-range batch that is empty from one whose rows have all missed its range."""

from datetime import date

from sqlglot import exp

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.common.time.spans import instant
from airflow_provider_mesh.core.execution.context import RunContext
from airflow_provider_mesh.core.model.kinds.base import Load
from airflow_provider_mesh.core.model.kinds.time_column import TimeColumn
from airflow_provider_mesh.core.planning.inputs import reads_of


def refuse_stray_rows(context: RunContext, name: str, time: TimeColumn, load: Load) -> None:
    """Raises if a batch wrote no row although its query gave some, unless those belong to other intervals."""
    column = sql.find_column(time.name, load.columns, "time column")
    is_time = sql.data_type(load.columns[column], load.warehouse.dialect).is_type(*exp.DataType.TEMPORAL_TYPES)
    latest: exp.Expr = exp.Max(this=sql.column(column))
    latest = sql.cast(latest, exp.DataType.build("timestamp")) if is_time else latest
    [(count, value)] = context.warehouse.fetch(sql.select([sql.count(), latest], load.rows))
    if not count:
        return
    found = f"the query gave {count:,} {'row' if count == 1 else 'rows'}, and none lies in the batch {load.span}"
    if value is not None and not isinstance(value, date) and not _has_format(time, value):
        raise MeshError(
            f"{found}: {column} has values such as {value}, which are not in the format '{time.format}'. "
            f"Give its format, as in time_column ({column}, '%Y%m%d'), or '%s' for seconds since 1970.",
            values=f"such as {value}",
        )
    by_table = reads_of(context.graph, context.schemas, name, own_filter=False)
    reads = [read for table_reads in by_table.values() for read in table_reads if read.how != "as_of"]
    if reads:
        # A window that reaches back, or a filter that cannot be followed, gives rows of other days on an empty one.
        is_stray = all(read.how == "by_time" and (read.back, read.ahead) == (0, 0) for read in reads)
    else:
        is_past = value is None or time.seconds(value) < load.span.start
        is_stray = is_past and not context.warehouse.fetch(sql.select([exp.true()], load.stored).limit(1))
    if is_stray:
        raise MeshError(
            f"{found}: {f'the latest {column} is {value}' if value is not None else f'{column} is NULL'}. "
            f"They would all be dropped. Filter the query on {column}, or name the column that it filters on as its "
            "time_column."
        )


def _has_format(time: TimeColumn, value: object) -> bool:
    try:
        instant(time.seconds(value))
    except (ValueError, OverflowError, OSError):
        return False
    return True
