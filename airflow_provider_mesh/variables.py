"""Names, reads and writes all of this package's Airflow Variables.

Airflow looks up each key in the secrets backend first. Google's and Azure's log an error for a name with a dot, and
Azure's for one of over 127 characters, of which its default prefix takes 18. So a key has at most 109 letters, digits
and dashes.
"""

import builtins
import random
import re
import time
from collections.abc import Collection

from airflow.sdk import Variable

from airflow_provider_mesh.core.alerts.saved_targets import without_secrets
from airflow_provider_mesh.core.common.digests import digest

TARGETS = "secret_targets"
"""Airflow hides the value of a Variable whose name says that it is secret."""
WAREHOUSE = "warehouse"

_INDEX = "index"
_PAGE = tuple(f"page.{part}" for part in ("definitions", "standing", "failures", "cover"))
_OLD_ALERT = re.compile(r"alerts\.([0-9a-f]{16}\.(?:waiting\.\w+\.\d+\.\w+(?=\.)|(?:open|verdict|tally)\b.*))")


class Variables:
    """The Variables of a DAG, or of a task group in one, by names of letters, digits, `_` and `.`.

    `project` is the `name` of its `ProjectSpec`. The names are listed before the first read, so that an absent one is
    never asked for. Where Airflow cannot list Variables, one more holds an index of the others.
    """

    def __init__(self, dag_id: str, project: str) -> None:
        readable = "-".join(re.findall(r"[a-z0-9]+", project.lower()))[:12]
        self._prefix = f"mesh-{readable}-{digest([dag_id, project])[:10]}-"
        self._old_prefix = f"mesh.{project}."
        self._can_list = hasattr(Variable, "keys")
        self._names: set[str] | None = None

    def key(self, name: str) -> str:
        """Returns the key under which Airflow knows a Variable: `mesh-DAG-DIGEST-NAME`."""
        return self._prefix + name.replace(".", "-").replace("_", "--")

    def old_key(self, name: str) -> str:
        """Returns the key that release 0.1.0 used, where the value stays until the DAG next runs."""
        return self._old_prefix + name

    def names(self) -> Collection[str]:
        """Asks Airflow which Variables there are."""
        self._names = self._list()
        if _INDEX not in self._names:
            self._move_from_old_keys(self._names)
        return self._names - {_INDEX}

    def get(self, name: str) -> str | None:
        """Returns a Variable's text, or None."""
        return _read(self.key(name)) if name in self._known() else None

    def set(self, name: str, value: str, description: str | None = None) -> None:
        """Stores text in a Variable."""
        known = self._known()
        Variable.set(self.key(name), value, description=description)
        if name not in known:
            known.add(name)
            self._update_index(add=[name])

    def delete(self, name: str) -> None:
        """Removes a Variable, if it exists."""
        if name in self._known():
            Variable.delete(self.key(name))
            self._known().discard(name)
            self._update_index(remove=[name])

    def _known(self) -> builtins.set[str]:
        if self._names is None:
            self.names()
        assert self._names is not None
        return self._names

    def _list(self) -> builtins.set[str]:
        if not self._can_list:
            return {*(_read(self.key(_INDEX)) or "").split()}
        return {name.replace("--", "_").replace("-", ".") for name in _keys_under(self._prefix)}

    def _update_index(self, add: Collection[str] = (), remove: Collection[str] = ()) -> None:
        if self._can_list:
            return
        # Variables have no compare-and-swap: write, wait for any concurrent write, and check again.
        for _ in range(5):
            listed = self._list()
            if listed == (wanted := {*listed, *add} - {*remove}):
                return
            Variable.set(self.key(_INDEX), "\n".join(sorted(wanted)), description="Lists the DAG's other Variables.")
            time.sleep(random.uniform(0.05, 0.15))

    def _move_from_old_keys(self, names: builtins.set[str]) -> None:
        """Moves what release 0.1.0 stored. The index is written last: without it, the move is made again."""
        old_index = None if self._can_list else _read(self.old_key("alerts.index"))
        old_alerts = [f"alerts.{name}" for name in (old_index or "").split()]
        for old in _keys_under(self._old_prefix) if self._can_list else (TARGETS, WAREHOUSE, *_PAGE, *old_alerts):
            alert = _OLD_ALERT.match(old)
            # Any other belongs to a DAG whose id starts with this one's.
            if not alert and old not in (TARGETS, WAREHOUSE, *_PAGE):
                continue
            name = alert[1] if alert else old
            if (value := _read(self.old_key(old))) is not None:
                Variable.set(self.key(name), without_secrets(value) if name == TARGETS else value)
                Variable.delete(self.old_key(old))
                names.add(name)
            elif not self._can_list and _read(self.key(name)) is not None:
                names.add(name)
        names.add(_INDEX)
        if self._can_list:
            Variable.set(self.key(_INDEX), _INDEX, description="Marks the DAG's Variables as moved to these keys.")
        self._update_index(add=names)
        if old_index is not None:
            Variable.delete(self.old_key("alerts.index"))


def pattern_of(name: str) -> str:
    """Returns a pattern for SQL's LIKE that matches the key of this Variable of any DAG, old or new."""
    return f"mesh%{name.replace('.', '_')}"


def _read(key: str) -> str | None:
    value: str | None = Variable.get(key, default=None)
    return value


def _keys_under(prefix: str) -> list[str]:
    # Some databases compare keys without regard to case.
    return [key.removeprefix(prefix) for key in Variable.keys(prefix=prefix) if key.startswith(prefix)]
