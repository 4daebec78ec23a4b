"""Finds the state that release 0.1.0 stored under the name of a checkout's folder."""

from functools import partial

from airflow_provider_mesh.core import sql
from airflow_provider_mesh.core.common.environments import PROD
from airflow_provider_mesh.core.common.log import log
from airflow_provider_mesh.core.loaders.checkouts import CHECKOUT_NAME, is_checkout
from airflow_provider_mesh.core.loaders.config.config import Config
from airflow_provider_mesh.core.loaders.registry import load_project
from airflow_provider_mesh.core.state import migrations
from airflow_provider_mesh.core.state.state import State
from airflow_provider_mesh.core.state.tables import state_table
from airflow_provider_mesh.core.warehouse.base import Warehouse

_STORED_AS = ("", "stored as")


def state_name(config: Config, warehouse: Warehouse, state_format: int, *, read_only: bool) -> str:
    """Returns the key of the project's state: `config.name`, unless the project has state under a checkout's name.

    No record is moved. The choice is made once, and kept in a note.
    """
    if not (state_format and is_checkout(config.root)) or config.settings["project"].value:
        return config.name
    projects = warehouse.fetch(sql.select([sql.column("project")], state_table("versions")).distinct())
    if not (former := sorted(name for (name,) in projects if CHECKOUT_NAME.fullmatch(name))):
        return config.name
    open_store = partial(migrations.open_store, warehouse, found=state_format, read_only=read_only)
    store = open_store(config.name)
    if noted := store.state.notes.get(*_STORED_AS):
        return noted
    name = _latest_of_own(config, [open_store(name).state for name in former])
    if not read_only:
        with store.update() as state:
            state.notes.put(*_STORED_AS, name)
        log.info("The state of %s is kept under the name %s.", config.title, name)
    return name


def _latest_of_own(config: Config, states: list[State]) -> str:
    """Returns the name of the state that was published last, among those that build one of this project's models."""
    project = load_project(config)
    models = {name for name, model in project.models.items() if model.kind.has_relation} | project.problems.keys()
    own = [state for state in states if any(state.versions.within(model) for model in models)]
    return max(own, key=lambda state: state.environment(PROD).promoted_at).project if own else config.name
