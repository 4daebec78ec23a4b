"""Recognises the checkouts of Airflow's git bundles and of git-sync, whose folders are not named for the project."""

import re
from pathlib import Path

_COMMIT = "[0-9a-f]{40}|[0-9a-f]{64}"
CHECKOUT_NAME = re.compile(f"tracking_repo|{_COMMIT}")
_CHECKOUT = re.compile(rf"(?P<name>[^/]+)/(tracking_repo|(versions|\.worktrees)/({_COMMIT}))$")


def is_checkout(folder: Path) -> bool:
    """Tells whether the folder is the top of a checkout."""
    return _CHECKOUT.search(folder.as_posix()) is not None


def folder_name(folder: Path) -> str:
    """Returns a name for the folder that outlasts commits. The top of a checkout takes that of its bundle.

    >>> folder_name(Path("/bundles/analytics/versions", "5e" * 20)), folder_name(Path("/bundles/a/tracking_repo/shop"))
    ('analytics', 'shop')
    """
    found = _CHECKOUT.search(folder.as_posix())
    return found["name"] if found else folder.name
