import pytest
from msgspec.structs import replace

from airflow_provider_mesh.core.common.errors import Location
from airflow_provider_mesh.core.common.time.spans import Span, subtract
from airflow_provider_mesh.core.model.definition import Model
from airflow_provider_mesh.core.model.kinds.partition import Unmanaged
from airflow_provider_mesh.core.model.kinds.time_range import TimeRange
from airflow_provider_mesh.core.model.kinds.unique_key import UniqueKey
from airflow_provider_mesh.core.model.kinds.whole import Full
from airflow_provider_mesh.core.planning import intervals
from airflow_provider_mesh.core.state.records import HeldBatch, TableState
from tests.engine.harness import at, days

DAILY = Model(name="s.a", at=Location(""), dialect="duckdb", kind=TimeRange(time_column="day", format="%Y-%m-%d"))
KEYED = replace(DAILY, kind=UniqueKey(unique_key=("id",)), uses_window=True)
APPENDING = replace(DAILY, kind=Unmanaged(), uses_window=True)
WHOLE = replace(DAILY, kind=Full())
LOADED = TableState(loaded=(days(1, 4),))
STALE = replace(LOADED, stale=(days(2),))


def held(span):
    return replace(LOADED, holds=(HeldBatch(span=span, results=(), run=""),))


@pytest.mark.parametrize(
    "model, table, span, due",
    [
        pytest.param(DAILY, TableState(), days(1, 3), [days(1, 3)], id="a new table"),
        pytest.param(DAILY, LOADED, days(1, 4), [], id="up to date"),
        pytest.param(DAILY, LOADED, Span(at(1), at(6.5)), [days(5)], id="a day that is not over"),
        pytest.param(DAILY, TableState(loaded=(days(1), days(4))), days(1, 4), [days(2, 3)], id="a hole"),
        pytest.param(DAILY, STALE, days(1, 5), [days(2), days(5)], id="stale and new"),
        pytest.param(DAILY, STALE, days(3, 4), [days(2)], id="stale rows before a start that was moved"),
        pytest.param(APPENDING, STALE, days(1, 5), [days(5)], id="what cannot be replayed is not"),
        pytest.param(APPENDING, LOADED.emptied(), days(1, 4), [days(1, 4)], id="unless it is emptied"),
    ],
)
def test_due(model, table, span, due):
    assert list(intervals.due(model, table, span)) == due


@pytest.mark.parametrize(
    "table, span, is_due",
    [(TableState(), days(1), True), (LOADED, days(1, 4), False), (LOADED, days(1, 5), True), (STALE, days(1, 4), True)],
)
def test_due_refresh(table, span, is_due):
    assert bool(intervals.due_refresh(WHOLE, table, span)) == is_due


@pytest.mark.parametrize(
    "model, table, due, built",
    [
        pytest.param(DAILY, LOADED, days(5, 8), [days(5), days(7, 8)], id="days are independent"),
        pytest.param(DAILY, held(days(6)), days(5, 8), [days(5)], id="nothing overtakes a held batch"),
        pytest.param(KEYED, LOADED, days(5, 8), [days(5)], id="nor where order matters"),
        pytest.param(KEYED, TableState(loaded=(days(1, 8),)), days(5, 8), [], id="a replay is all or nothing"),
    ],
)
def test_ready_part_when_the_sixth_waits(model, table, due, built):
    assert list(intervals.ready_part(model, table, (due,), subtract([due], [days(6)]))) == built


@pytest.mark.parametrize(
    "model, table, span, batches",
    [
        pytest.param(DAILY, LOADED, days(5, 9), [[days(5, 6)], [days(7, 8)], [days(9)]], id="by batch size"),
        pytest.param(
            DAILY, held(days(5, 7)), days(5, 9), [[days(5, 7)], [days(8, 9)]], id="a held one keeps its bounds"
        ),
        pytest.param(
            KEYED, LOADED, days(1, 6), [[days(1, 2), days(3, 4)], [days(5, 6)]], id="a replay commits at once"
        ),
        pytest.param(WHOLE, LOADED, days(5, 9), [[days(5, 9)]], id="a whole table has one"),
    ],
)
def test_batches_of_two_days(model, table, span, batches):
    assert list(intervals.batches(replace(model, batch_size=2), table, (span,))) == batches


@pytest.mark.parametrize(
    "table, gaps", [(LOADED, [days(5)]), (STALE, [days(2), days(5)]), (TableState(), [days(1, 5)])]
)
def test_gaps(table, gaps):
    assert list(intervals.gaps(table, days(1, 5))) == gaps
