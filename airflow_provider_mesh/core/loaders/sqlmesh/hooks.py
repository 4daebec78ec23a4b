"""The project's `before_all` and `after_all` statements."""

from collections.abc import Iterable

from sqlglot import exp

from airflow_provider_mesh.core.loaders.config.config import Config
from airflow_provider_mesh.core.loaders.sqlmesh.context import LoadContext
from airflow_provider_mesh.core.loaders.sqlmesh.drafts import statements_of
from airflow_provider_mesh.core.model.definition import Model
from airflow_provider_mesh.core.model.kinds.whole import External
from airflow_provider_mesh.core.render.renderer import Rendering, TableResolver
from airflow_provider_mesh.core.sql import names


def render_hooks(config: Config, stage: str, environment: str, now: int, views: Iterable[str] = ()) -> list[exp.Expr]:
    """Returns the statements of `before_all` or `after_all`, rendered for an environment with these views."""
    context = LoadContext(config)
    context.read_macros()
    published = [names.published(name, environment) for name in views]
    about = {"views": published, "schemas": sorted({names.split(view)[1] for view in published})}
    holder = Model(
        name="mesh.hooks",
        at=config.settings[stage].at,
        dialect=config.dialect,
        kind=External(),
        variables=config.variables | about,
        jinja_macros=context.jinja_macros,
        files=context.python_files,
    )
    tables = TableResolver()
    tables.environment = environment
    rendering = Rendering(holder, context.files, tables, now=now, stage=stage)
    return rendering.statements(statements_of(config.settings[stage], config.dialect))
