"""Walks over a mapping from each name to the names that it waits for."""

import graphlib
from collections.abc import Callable, Collection, Iterable, Mapping

Graph = Mapping[str, Collection[str]]


def reverse(graph: Graph) -> dict[str, list[str]]:
    """Returns each name's children, given each name's parents."""
    children: dict[str, list[str]] = {name: [] for name in graph}
    for name, parents in graph.items():
        for parent in parents:
            children.setdefault(parent, []).append(name)
    return children


def reach(graph: Graph, names: Iterable[str]) -> set[str]:
    """Returns the names, and all that can be reached from them."""
    return traverse(lambda name: graph.get(name, ()), names)


def traverse(onward: Callable[[str], Iterable[str]], names: Iterable[str]) -> set[str]:
    """Returns the names and all that can be reached from them, calling `onward` once for each name's neighbours."""
    found = set(names)
    waiting = list(found)
    while waiting:
        new = set(onward(waiting.pop())) - found
        found |= new
        waiting += new
    return found


def in_order(graph: Graph) -> list[str]:
    """Returns the graph's keys with parents first, in the same order in every process."""
    sorter = graphlib.TopologicalSorter({name: sorted(graph[name]) for name in sorted(graph)})
    return [name for name in sorter.static_order() if name in graph]


def cycles(graph: Graph) -> list[list[str]]:
    """Returns enough cycles that the graph has none without their members.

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
