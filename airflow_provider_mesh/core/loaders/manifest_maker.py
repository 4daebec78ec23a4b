"""Loads a project to find its shape."""

from pathlib import Path

from msgspec.structs import replace

from airflow_provider_mesh.core.common.digests import digest
from airflow_provider_mesh.core.common.graph import in_order
from airflow_provider_mesh.core.loaders.config.config import load_config
from airflow_provider_mesh.core.loaders.manifest import AuditShape, Manifest, Node
from airflow_provider_mesh.core.loaders.registry import load_project
from airflow_provider_mesh.core.model.audit_order import AuditOrder, order_audits
from airflow_provider_mesh.core.model.definition import Model


def make_manifest(root: Path, gateway: str | None, earlier: Manifest) -> Manifest:
    """Loads the project and returns its manifest. A broken model keeps its cron and tags from `earlier`."""
    config = load_config(root, gateway, for_shape=True)
    project = load_project(config)
    orders = order_audits(project.models)
    nodes = {name: _node(model, orders[name]) for name, model in project.models.items()}
    known = {node.name: node for node in earlier.nodes}
    for name, error in project.problems.items():
        # Its published version still needs its cron, and a DAG that selects it by tag still has to find it.
        previous, path = known.get(name, Node(name=name)), error.at.path if error.at else ""
        nodes[name] = Node(
            name=name,
            cron=previous.cron,
            unit=previous.unit,
            tags=previous.tags,
            owner=project.owners.get(name) or previous.owner,
            path=path,
        )
    waits = {name: (*node.parents, *node.after) for name, node in nodes.items()}
    ordered = [nodes[name] for name in in_order(waits)]
    return Manifest(
        project=config.title,
        nodes=tuple(
            replace(node, parents=tuple(parent for parent in node.parents if parent in nodes)) for node in ordered
        ),
        environment_variables=tuple(sorted(config.environment_variables)),
    )


def _node(model: Model, order: AuditOrder) -> Node:
    has_schedule = not model.seed and (model.kind.has_relation or bool(model.audits))
    return Node(
        name=model.name,
        kind=model.kind.name,
        builds=model.kind.has_relation,
        parents=model.parents,
        after=order.after,
        audits=tuple(
            AuditShape(audit.label, audit.blocking, order.late.get(audit.label, ())) for audit in model.audits
        ),
        cron=(model.cron, model.cron_tz) if has_schedule else None,
        unit=str(model.unit) if model.windowed else "",
        path=model.at.path,
        display_name=model.display_name,
        owner=model.owner,
        description=model.description,
        tags=model.tags,
        plain=model.plain,
        definition=digest(model),
    )
