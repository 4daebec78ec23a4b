"""Where the audits that read other models fit into the order of a build."""

from collections.abc import Mapping
from typing import NamedTuple

from airflow_provider_mesh.core.common.graph import reach
from airflow_provider_mesh.core.model.definition import Model


class AuditOrder(NamedTuple):
    """What one model's audits have to wait for."""

    after: tuple[str, ...]
    """The models to build first, as an audit reads them."""
    late: dict[str, tuple[str, ...]]
    """The audits that read something which itself waits for this model, with all that they read."""


def order_audits(models: Mapping[str, Model]) -> dict[str, AuditOrder]:
    """Returns each model's audit order. An audit that would close a cycle runs late, after all that it reads."""
    waits = {name: set(model.parents) for name, model in models.items()}
    orders = {}
    for name in sorted(models):
        after: set[str] = set()
        late = {}
        for audit in models[name].audits:
            reads = tuple(other for other in audit.reads if other in models)
            if name in reach(waits, reads):
                late[audit.label] = reads
            else:
                after.update(reads)
                waits[name].update(reads)
        orders[name] = AuditOrder(tuple(sorted(after - set(models[name].parents))), late)
    return orders
