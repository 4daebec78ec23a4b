"""Which release of a library is installed. Airflow's constraints files pin some at old ones."""

from functools import cache
from importlib.metadata import version


@cache
def is_before(package: str, release: str) -> bool:
    """Tells whether the installed package is older than this major and minor release.

    >>> is_before("duckdb", "1.5"), is_before("duckdb", "100.0")
    (False, True)
    """
    return _numbers(version(package)) < _numbers(release)


def _numbers(release: str) -> list[int]:
    return [int(number) for number in release.split(".")[:2]]
