"""Keeps sent and waiting alerts in Airflow Variables."""

import random
import time
from collections.abc import Collection

from airflow.sdk import Variable

_INDEX = "index"


class VariableStore:
    """The tasks' `AlertStore`: a Variable for each key, named `PREFIX.KEY`.

    Where Airflow cannot list Variables, one more holds an index of the others.
    """

    def __init__(self, prefix: str) -> None:
        self.prefix = f"{prefix.rstrip('.')}."
        self.can_list = hasattr(Variable, "keys")

    def names(self) -> Collection[str]:
        if not self.can_list:
            return (self.get(_INDEX) or "").split()
        found = Variable.keys(prefix=self.prefix)
        return [name.removeprefix(self.prefix) for name in found if name.startswith(self.prefix)]

    def get(self, key: str) -> str | None:
        value: str | None = Variable.get(self.prefix + key, default=None)
        return value

    def set(self, key: str, value: str) -> None:
        Variable.set(self.prefix + key, value, description="Remembers alerts. Deleting it may repeat or lose one.")
        self._index(key, listed=True)

    def delete(self, key: str) -> None:
        Variable.delete(self.prefix + key)
        self._index(key, listed=False)

    def _index(self, key: str, *, listed: bool) -> None:
        if self.can_list:
            return
        # Variables have no compare-and-swap: write, wait for any concurrent write, and check again.
        for _ in range(5):
            names = {*self.names()}
            if (key in names) == listed:
                return
            Variable.set(self.prefix + _INDEX, "\n".join(sorted(names ^ {key})))
            time.sleep(random.uniform(0.05, 0.15))
