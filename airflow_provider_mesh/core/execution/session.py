"""An open warehouse, with the project's state."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager

from airflow_provider_mesh.core.alerts.events import EventKind
from airflow_provider_mesh.core.common.environments import PROD
from airflow_provider_mesh.core.common.errors import located
from airflow_provider_mesh.core.common.log import log
from airflow_provider_mesh.core.loaders.config.config import Config
from airflow_provider_mesh.core.loaders.registry import loader_for
from airflow_provider_mesh.core.loaders.state_name import state_name
from airflow_provider_mesh.core.render.renderer import ProjectFiles
from airflow_provider_mesh.core.sql import names
from airflow_provider_mesh.core.state import migrations
from airflow_provider_mesh.core.state.resolver import WarehouseSchemas
from airflow_provider_mesh.core.state.store import Store
from airflow_provider_mesh.core.warehouse.base import Warehouse, WarehouseError

Announce = Callable[[EventKind, str], None]


class Session:
    """One thread's connections: to the warehouse, and to the state if that is kept elsewhere."""

    def __init__(self, config: Config, warehouse: Warehouse, store: Store) -> None:
        self.config, self.warehouse, self.store, self.state = config, warehouse, store, store.state
        files = ProjectFiles(config.root, config.connection.catalog, store.state.file, config.secret_variables)
        self.schemas = WarehouseSchemas(files, warehouse)

    def commits_with_state(self, name: str) -> bool:
        """Tells whether one transaction can write both a model's table and the state. None spans two catalogs."""
        return self.store.warehouse is self.warehouse and not names.split(name)[0]

    @contextmanager
    def another(self, *, for_users_code: bool = False) -> Iterator["Session"]:
        """Opens new connections to the same warehouse and state. The option is that of `Warehouse.another`."""
        with ExitStack() as opened:
            warehouse = for_state = opened.enter_context(self.warehouse.another(for_users_code=for_users_code))
            if self.store.warehouse is not self.warehouse:
                for_state = opened.enter_context(self.store.warehouse.another())
            yield Session(self.config, warehouse, Store(for_state, self.store.project, first=self.store))

    @contextmanager
    def for_users_code(self) -> Iterator["Session"]:
        """Gives a session whose settings end with the block, or this one if the database allows no other."""
        with ExitStack() as opened:
            try:
                session = opened.enter_context(self.another(for_users_code=True))
            except WarehouseError as error:
                log.warning("Statements run on the run's own connection, as no other can be opened: %s", error)
                session = self
            yield session

    def cancel(self) -> None:
        """Ends the running statement, from another thread, and refuses any later one."""
        for warehouse in {self.warehouse, self.store.warehouse}:
            warehouse.cancel()

    def run_hooks(self, stage: str, environment: str, now: int, views: Iterable[str]) -> None:
        """Runs `before_all` or `after_all`, without the part that sets up each new connection."""
        with located(self.config.settings[stage].at):
            for text in _hooks(self.config, self.warehouse, stage, environment, now, views):
                if stage != "before_all" or not sets_up_a_session(text):
                    log.info("%s: %s", stage, text)
                    self.warehouse.execute(text)


@contextmanager
def open_session(
    config: Config, *, environment: str = PROD, read_only: bool = False, announce: Announce = lambda *_: None
) -> Iterator[Session]:
    """Connects, and migrates the state unless `read_only`. While it lasts, the process is in the project's folder."""
    with config.activated(), ExitStack() as opened:
        warehouse = for_state = opened.enter_context(closing(config.connection.open(config.root, read_only=read_only)))
        if warehouse.transactions == "none":
            for_state = opened.enter_context(closing(config.lock_holder.open(config.root, read_only=read_only)))
        elif not (config.connection.has_lock or read_only):
            # The state stays with the rows, and sessions take turns.
            holder = opened.enter_context(closing(config.lock_holder.open(config.root)))
            if not holder.is_embedded:
                opened.enter_context(holder.lock(f"the warehouse of {config.name}"))
        found, newest = migrations.stored_format(for_state), len(migrations.MIGRATIONS)
        if found < newest and not read_only:
            _migrate(for_state, f"state format {found} to {newest}", announce)
            found = newest
        name = state_name(config, for_state, found, read_only=read_only)
        store = migrations.open_store(for_state, name, found, read_only=read_only)
        with located(config.settings["before_all"].at):
            warehouse.set_up([*filter(sets_up_a_session, _hooks(config, warehouse, "before_all", environment, 0, ()))])
        if read_only:
            warehouse.forbid_writes()
            for_state.forbid_writes()
        yield Session(config, warehouse, store)


def _hooks(
    config: Config, warehouse: Warehouse, stage: str, environment: str, now: int, views: Iterable[str]
) -> list[str]:
    if not config.settings[stage].value:
        return []
    return [*map(warehouse.text, loader_for(config.root).hooks(config, stage, environment, now, views))]


_SETS_UP_A_SESSION = ("SET", "LOAD", "INSTALL", "ATTACH", "PRAGMA", "CREATE SECRET", "CREATE TEMPORARY")


def sets_up_a_session(statement: str) -> bool:
    """Tells whether a statement's effect ends with the connection, so that each task has to repeat it."""
    text = statement.upper().replace("OR REPLACE ", "")
    return text.startswith(_SETS_UP_A_SESSION) or (text.startswith("SELECT") and "SET_CONFIG(" in text)


def _migrate(warehouse: Warehouse, summary: str, announce: Announce) -> None:
    announce("migration_start", summary)
    try:
        migrations.migrate(warehouse)
    except Exception as error:
        announce("migration_failure", f"{summary}: {error}")
        raise
    announce("migration_end", summary)
