"""Walks over a mapping from each name to the names that it waits for."""

import graphlib
from collections.abc import Callable, Collection, Iterable, Mapping

Graph = Mapping[str, Collection[str]]


def reverse(graph: Graph) -> dict[str, list[str]]:
    children: dict[str, list[str]] = {name: [] for name in graph}
    for name, parents in graph.items():
        for parent in parents:
            children.setdefault(parent, []).append(name)
    return children


def reach(graph: Graph, names: Iterable[str]) -> set[str]:
    """The names, and all that they lead to."""
    return traverse(lambda name: graph.get(name, ()), names)


def traverse(onward: Callable[[str], Iterable[str]], names: Iterable[str]) -> set[str]:
    """As `reach`, where the graph is found step by step. `onward` is asked once of each name."""
    found = set(names)
    waiting = list(found)
    while waiting:
        new = set(onward(waiting.pop())) - found
        found |= new
        waiting += new
    return found


def in_order(graph: Graph) -> list[str]:
    """Parents first, and the same in every process. Names that are not keys are left out."""
    sorter = graphlib.TopologicalSorter({name: sorted(graph[name]) for name in sorted(graph)})
    return [name for name in sorter.static_order() if name in graph]


def cycles(graph: Graph) -> list[list[str]]:
    """Enough cycles that the graph without their members has none.

    >>> cycles({"a": ["b"], "b": ["a"], "c": ["a"]})
    [['a', 'b', 'a']]
    """
    rest, found = dict(graph), []
    while True:
        try:
            in_order(rest)
        except graphlib.CycleError as error:
            found.append(error.args[1][::-1])
            rest = {name: parents for name, parents in rest.items() if name not in found[-1]}
        else:
            return found
