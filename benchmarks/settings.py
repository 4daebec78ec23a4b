"""What one run of the benchmark measures, and how much of it."""

from dataclasses import dataclass
from pathlib import Path

MESH = "mesh"
SINGLE = "mesh, single task"


@dataclass(frozen=True)
class Sizes:
    dag_models: int = 30
    parse_models: int = 500
    cli_models: tuple[int, ...] = (30, 300)
    large_rows: int = 20_000_000
    backfill_days: int = 7
    cheap_repeats: int = 3


SMALL = Sizes(dag_models=5, parse_models=10, cli_models=(10,), large_rows=140_000, backfill_days=2, cheap_repeats=2)


@dataclass(frozen=True)
class Settings:
    work: Path
    sizes: Sizes
    groups: tuple[str, ...]
    without: tuple[str, ...]
    """The environments that are left out."""
    timeout: float

    def folder(self, *parts: str) -> Path:
        folder = self.work.joinpath("scratch", *parts)
        folder.mkdir(parents=True, exist_ok=True)
        return folder
