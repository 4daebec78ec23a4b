"""An open warehouse, with the project's state in it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager

from airflow_provider_mesh.core.alerts.events import EventKind
from airflow_provider_mesh.core.common.environments import PROD
from airflow_provider_mesh.core.common.errors import located
from airflow_provider_mesh.core.common.log import log
from airflow_provider_mesh.core.loaders.config.config import Config
from airflow_provider_mesh.core.render.renderer import ProjectFiles
from airflow_provider_mesh.core.state import migrations
from airflow_provider_mesh.core.state.state import State
from airflow_provider_mesh.core.warehouse import Warehouse

Announce = Callable[[EventKind, str], None]


class Session:
    def __init__(self, config: Config, warehouse: Warehouse, state: State) -> None:
        self.config, self.warehouse, self.state = config, warehouse, state
        state.models_warehouse = warehouse
        self.files = ProjectFiles(config.root, config.connection.catalog, state.file, config.secret_variables)

    def run_hooks(
        self, stage: str, environment: str, now: int, views: Iterable[str] = (), *, set_up: bool = False
    ) -> None:
        """Runs `before_all` or `after_all`. With `set_up`, only the part that each new connection needs."""
        if not self.config.settings[stage].value:
            return
        from airflow_provider_mesh.core.loaders.sqlmesh.hooks import render_hooks, sets_up_a_session

        with located(self.config.settings[stage].at):
            for text in map(self.warehouse.text, render_hooks(self.config, stage, environment, now, views)):
                if stage != "before_all" or sets_up_a_session(text) == set_up:
                    log.info("%s: %s", stage, text)
                    self.warehouse.execute(text)


@contextmanager
def open_session(
    config: Config, *, environment: str = PROD, read_only: bool = False, announce: Announce = lambda *_: None
) -> Iterator[Session]:
    with ExitStack() as opened:
        warehouse = state_warehouse = opened.enter_context(
            closing(config.connection.open(config.root, read_only=read_only))
        )
        if not config.connection.keeps_state:
            state_warehouse = opened.enter_context(closing(config.state_store.open(config.root, read_only=read_only)))
        found, newest = migrations.stored_format(state_warehouse), len(migrations.MIGRATIONS)
        if found < newest and not read_only:
            _migrate(state_warehouse, f"state format {found} to {newest}", announce)
        if 0 < found < newest and read_only:
            state = migrations.read_unmigrated(state_warehouse, config.name, found)
        else:
            state = State(state_warehouse, config.name, exists=bool(found) or not read_only)
        session = Session(config, warehouse, state)
        session.run_hooks("before_all", environment, 0, set_up=True)
        if read_only:
            warehouse.forbid_writes()
            state_warehouse.forbid_writes()
        yield session


def _migrate(warehouse: Warehouse, summary: str, announce: Announce) -> None:
    announce("migration_start", summary)
    try:
        migrations.migrate(warehouse)
    except Exception as error:
        announce("migration_failure", f"{summary}: {error}")
        raise
    announce("migration_end", summary)
