"""What the doctests take for granted."""

import pytest

from airflow_provider_mesh.core.common.errors import Location
from airflow_provider_mesh.core.common.time import spans
from airflow_provider_mesh.core.model.definition import Model
from airflow_provider_mesh.core.model.kinds.time_range import TimeRange


@pytest.fixture(autouse=True, scope="session")
def _doctest_names(doctest_namespace):
    kind = TimeRange(time_column="day", format="%Y-%m-%d")
    daily_model = Model(name="shop.orders", at=Location("models/orders.sql"), dialect="duckdb", kind=kind)
    doctest_namespace.update(DAY=spans.DAY, describe=spans.describe, daily_model=daily_model)
