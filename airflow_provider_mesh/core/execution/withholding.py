"""Which changes of a run cannot be published, and why."""

from airflow_provider_mesh.core.common.graph import reach, reverse
from airflow_provider_mesh.core.execution.context import RunContext


def withheld_changes(job: RunContext, changed: set[str], failed: set[str]) -> dict[str, str]:
    """The fewest changes to keep back so that every published model reads the published version of its parents."""
    withheld = {}
    blocked = reach(reverse(job.waits_for), failed)
    for name in sorted(changed & job.snapshots.keys()):
        old, new = job.live.get(name), job.snapshots[name]
        is_itself_new = not old or (old.version, old.definition) != (new.version, new.definition)
        if name in job.refused and (job.is_candidate(name) or not old):
            withheld[name] = "it was refused"
        elif (is_itself_new and name in blocked and job.is_candidate(name)) or (
            name in failed and (is_itself_new or name in job.deferred)
        ):
            withheld[name] = "it failed" if name in failed else "it waits for a model that failed"
        elif is_itself_new and (reason := job.shortfall(name)):
            withheld[name] = reason
    waiting = list(withheld)
    children = reverse(job.parents)
    while waiting:
        name = waiting.pop()
        old = job.live.get(name)
        readers = children[name] if job.is_candidate(name) else []
        parents = (
            [p for p, fingerprint in old.reads.items() if fingerprint and p in job.snapshots and job.is_candidate(p)]
            if old
            else []
        )
        for other in [*readers, *parents]:
            if other in changed and other not in withheld:
                withheld[other] = f"it goes together with {name}"
                waiting.append(other)
    return withheld
