"""Tells the API server, which has no project, what the project's files hold.

The DAG processor does have them. Their digests travel in the serialized DAG, as the `doc_json` of the first task.
"""

import msgspec
from msgspec import Struct

from airflow_provider_mesh.dag.spec import ProjectSpec


class ParsedFiles(Struct, frozen=True, kw_only=True, tag_field="mesh", tag="files"):
    """A project's models when its DAG was last parsed."""

    name: str
    """The name of the DAG, or of the task group in it."""
    definitions: tuple[tuple[str, str], ...]
    """Each selected model with its digest, which is empty for a file that does not load."""
    unselected: tuple[str, ...]

    def names(self) -> set[str]:
        """Returns the name of every model. A file that is too broken to show one goes by its path."""
        return {*dict(self.definitions), *self.unselected}


def describe_files(spec: ProjectSpec) -> str:
    """Returns the project's `ParsedFiles` as JSON."""
    definitions = {node.name: node.definition for node in spec.nodes}
    unselected = tuple(node.name for node in spec.manifest.nodes if node.name not in definitions)
    files = ParsedFiles(name=spec.name, definitions=tuple(definitions.items()), unselected=unselected)
    return msgspec.json.encode(files).decode()
