"""Which model reads which, as text or as a page that needs no network."""

from collections import Counter
from collections.abc import Collection
from html import escape

from airflow_provider_mesh.core.common import selectors
from airflow_provider_mesh.core.common.graph import in_order
from airflow_provider_mesh.core.loaders.project import Project

_CHARACTER, _HEIGHT, _GAP_X, _GAP_Y = 8, 28, 60, 12
_STYLE = "text{font:13px monospace}rect{fill:#eef3fb;stroke:#456}path{fill:none;stroke:#89a}"


def dependencies(project: Project, select: Collection[str]) -> dict[str, tuple[str, ...]]:
    """Returns the chosen models with what they read, parents first."""
    parents = {name: model.parents for name, model in project.models.items()}
    chosen = selectors.choose(select, (), project.models)
    return {name: parents[name] for name in in_order(parents) if name in chosen}


def as_page(parents: dict[str, tuple[str, ...]]) -> str:
    """Draws the graph as an HTML page, with each table one column to the right of all that it reads."""
    column = {parent: 0 for name in parents for parent in parents[name] if parent not in parents}
    for name in parents:
        column[name] = max((column[parent] + 1 for parent in parents[name]), default=0)
    width = _CHARACTER * (max(map(len, column), default=0) + 2)
    filled: Counter[int] = Counter()
    corner = {}
    for name, number in column.items():
        corner[name] = (1 + number * (width + _GAP_X), 1 + filled[number] * (_HEIGHT + _GAP_Y))
        filled[number] += 1
    shapes: list[str] = []
    for name, (x, y) in corner.items():
        for left, top in (corner[parent] for parent in parents.get(name, ())):
            start, end, bend = top + _HEIGHT // 2, y + _HEIGHT // 2, x - _GAP_X // 2
            shapes.insert(0, f'<path d="M{left + width} {start}C{bend} {start} {bend} {end} {x} {end}"/>')
        shapes.append(f'<rect x="{x}" y="{y}" width="{width}" height="{_HEIGHT}" rx="4"/>')
        shapes.append(f'<text x="{x + _CHARACTER}" y="{y + 18}">{escape(name)}</text>')
    size = f'width="{len(filled) * (width + _GAP_X)}" height="{max(filled.values(), default=0) * (_HEIGHT + _GAP_Y)}"'
    head = f'<!doctype html><meta charset="utf-8"><title>Models</title><style>{_STYLE}</style>'
    return "\n".join([head, f"<svg {size}>", *shapes, "</svg>\n"])
