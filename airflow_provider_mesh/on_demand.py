"""Every task parses its DAG's file again. A model's task needs no other model's, so those are made on demand."""

from collections.abc import Callable, Mapping
from typing import Any


class OnDemand(dict[str, Any]):
    """Tasks by id. `make` is given each id that is looked up and absent, and may add its task."""

    def __init__(self, existing: Mapping[str, Any], make: Callable[[str], None]) -> None:
        super().__init__(existing)
        self._make = make

    def __contains__(self, task_id: object) -> bool:
        if isinstance(task_id, str) and not super().__contains__(task_id):
            self._make(task_id)
        return super().__contains__(task_id)

    def __missing__(self, task_id: str) -> Any:
        if task_id not in self:
            raise KeyError(task_id)
        return self[task_id]

    def get(self, task_id: str, default: Any = None) -> Any:
        return self[task_id] if task_id in self else default
