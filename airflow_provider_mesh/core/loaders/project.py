"""What every loader gives."""

from dataclasses import dataclass, field

from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.loaders.config.config import Config
from airflow_provider_mesh.core.model.definition import Model
from airflow_provider_mesh.core.render.renderer import ProjectFiles


@dataclass(frozen=True)
class Project:
    """A folder's models, and what is wrong with the files that do not load."""

    config: Config
    files: ProjectFiles
    models: dict[str, Model]
    problems: dict[str, MeshError]
    """By the name of the model that does not load, or else by the file's path."""
    owners: dict[str, str] = field(default_factory=dict)
    """Whom each of those problems concerns, where the file still tells."""

    def require_sound(self) -> None:
        if self.problems:
            raise MeshError("\n".join(dict.fromkeys(map(str, self.problems.values()))))
