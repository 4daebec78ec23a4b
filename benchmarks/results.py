"""What was measured, or why it was not."""

import sys
import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from statistics import median


class BenchmarkError(Exception):
    """A tool failed, or built the wrong rows."""


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    peak_bytes: float

    def then(self, other: "Cost") -> "Cost":
        peak = max(self.peak_bytes, other.peak_bytes)
        return Cost(self.seconds + other.seconds, self.cpu_seconds + other.cpu_seconds, peak)


@dataclass
class Cell:
    costs: list[Cost] = field(default_factory=list)
    failure: str = ""

    def median(self) -> Cost | None:
        if self.failure or not self.costs:
            return None
        return Cost(*(median(values) for values in zip(*(vars(cost).values() for cost in self.costs), strict=True)))


class Results:
    """Cells by work and then by tool. Works keep the order in which they are given."""

    def __init__(self, works: Sequence[str]) -> None:
        self.cells: dict[str, dict[str, Cell]] = {work: {} for work in works}

    def add(self, work: str, tool: str, cost: Cost) -> None:
        progress(f"{work}: {tool} took {cost.seconds:.2f} s")
        self.cells[work].setdefault(tool, Cell()).costs.append(cost)

    @contextmanager
    def attempt(self, tools: Sequence[str], works: Sequence[str]) -> Iterator[None]:
        """A failure inside marks those of the cells that have no result yet, and the benchmark goes on."""
        try:
            yield
        except Exception as error:
            progress(f"{', '.join(tools)} failed: {error}")
            if not isinstance(error, BenchmarkError):
                traceback.print_exc()
            cells = [self.cells[work].setdefault(tool, Cell()) for work in works for tool in tools]
            # If all have one, a repetition failed, which puts the others in doubt.
            for cell in [cell for cell in cells if not cell.costs] or cells:
                cell.failure = cell.failure or str(error).strip().partition("\n")[0] or type(error).__name__

    @property
    def failed(self) -> bool:
        return any(cell.failure for cells in self.cells.values() for cell in cells.values())


def progress(text: str) -> None:
    print(f"[{time.strftime('%H:%M:%S')}] {text}", file=sys.stderr, flush=True)
