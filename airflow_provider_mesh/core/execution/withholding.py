"""Which changes of a run cannot be published, and why."""

from airflow_provider_mesh.core.common.graph import reach, reverse
from airflow_provider_mesh.core.execution.started_run import StartedRun


def withheld_changes(graph: StartedRun, changed: set[str], failed: set[str]) -> dict[str, str]:
    """The fewest changes to keep back so that every published model reads the published version of its parents."""
    withheld = {}
    blocked = reach(reverse(graph.waits_for), failed)
    for name in sorted(changed & graph.snapshots.keys()):
        old, new = graph.live.get(name), graph.snapshots[name]
        is_itself_new = not old or (old.version, old.definition) != (new.version, new.definition)
        if name in graph.refused and (graph.is_candidate(name) or not old):
            withheld[name] = "it was refused"
        elif (is_itself_new and name in blocked and graph.is_candidate(name)) or (
            name in failed and (is_itself_new or name in graph.deferred)
        ):
            withheld[name] = "it failed" if name in failed else "it waits for a model that failed"
        elif is_itself_new and (reason := graph.shortfall(name)):
            withheld[name] = reason
    waiting = list(withheld)
    children = reverse(graph.parents)
    while waiting:
        name = waiting.pop()
        old = graph.live.get(name)
        readers = children[name] if graph.is_candidate(name) else []
        parents = (
            [
                p
                for p, fingerprint in old.reads.items()
                if fingerprint and p in graph.snapshots and graph.is_candidate(p)
            ]
            if old
            else []
        )
        for other in [*readers, *parents]:
            if other in changed and other not in withheld:
                withheld[other] = f"it goes together with {name}"
                waiting.append(other)
    return withheld
