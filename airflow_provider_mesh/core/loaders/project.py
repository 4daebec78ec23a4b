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
    """The owner of each model that does not load, where its file still shows one."""

    def require_sound(self) -> None:
        """Raises one error that lists all the problems, if there are any."""
        if self.problems:
            raise MeshError("\n".join(dict.fromkeys(map(str, self.problems.values()))))
