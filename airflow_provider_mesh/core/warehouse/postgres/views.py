"""Postgres ties a view to the columns beneath it. To change those, the views are taken down and put up again.

All of it happens in the caller's transaction, and nothing is dropped by CASCADE.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from sqlglot import exp

from airflow_provider_mesh.core.warehouse.base import Busy, Warehouse, WarehouseError

READER_PATIENCE = "3s"
"""While a change waits for a reader, later readers wait behind it. So it gives way soon, and is tried again."""

# Postgres spells out a `*` when it stores a view, so each of ours keeps its own query in its comment.
_OURS = "Made by mesh from: "
_DEPENDENTS = """
WITH RECURSIVE above AS (
  SELECT to_regclass(%s)::oid AS relation, 0 AS depth
  UNION
  SELECT ev_class, depth + 1
  FROM above JOIN pg_depend ON refobjid = relation AND classid = 'pg_rewrite'::regclass
  JOIN pg_rewrite ON pg_rewrite.oid = objid AND ev_class <> relation
)
SELECT relation FROM above JOIN pg_class ON oid = relation WHERE relkind = 'v' GROUP BY relation ORDER BY MAX(depth)
"""
_VIEW = """
SELECT
  name, nspname, pg_get_viewdef(c.oid), obj_description(c.oid, 'pg_class'),
  COALESCE('WITH (' || array_to_string(reloptions, ', ') || ')', ''),
  ARRAY(SELECT format('COMMENT ON VIEW %%s IS %%L', name, obj_description(c.oid, 'pg_class')))
  || ARRAY(
    SELECT format(
      'GRANT %%s %%s ON %%s TO %%s %%s', privilege_type, columns, name,
      CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
      CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END)
    FROM (
      SELECT '' AS columns, relacl AS acl
      UNION ALL SELECT format('(%%I)', attname), attacl FROM pg_attribute WHERE attrelid = c.oid
    ) AS lists, aclexplode(acl))
  || ARRAY(
    SELECT format('COMMENT ON COLUMN %%s.%%I IS %%L', name, attname, description)
    FROM pg_attribute JOIN pg_description ON objoid = attrelid AND objsubid = attnum WHERE attrelid = c.oid)
  || ARRAY(SELECT pg_get_triggerdef(oid) FROM pg_trigger WHERE tgrelid = c.oid)
  || ARRAY(SELECT pg_get_ruledef(oid) FROM pg_rewrite WHERE ev_class = c.oid AND rulename <> '_RETURN')
  || format('ALTER VIEW %%s OWNER TO %%s', name, relowner::regrole)
FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = relnamespace,
  format('"%%s"."%%s"', replace(nspname, '"', '""'), replace(relname, '"', '""')) AS name
WHERE c.oid = %s
"""


@dataclass(frozen=True)
class _View:
    name: str
    schema: str
    query: str
    comment: str | None
    options: str
    grants_and_comments: list[str]
    """The statements that give back its grants, comments, triggers and owner."""
    is_ours: bool

    @property
    def is_version(self) -> bool:
        return self.is_ours and self.schema.startswith("mesh__")


class Views:
    """Takes down and puts up again the views that stand in the way of one transaction's changes."""

    def __init__(self, warehouse: Warehouse) -> None:
        self._warehouse = warehouse
        self._down: dict[str, _View] = {}
        self._causes: dict[str, str] = {}

    def replace(self, name: str, query: str) -> None:
        """Creates or replaces a view, taking down those above it if it cannot be changed in place."""
        with self.impatient():
            if name not in self._down:
                problem = self._replace_in_place(name, query)
                if not problem:
                    self._restore()
                    return
                self._take_down(name)
                if name not in self._down:
                    raise WarehouseError(problem)
            self._down[name] = replace(self._down[name], query=query, is_ours=True)
            self._restore()
            if name in self._down:
                raise WarehouseError(self._causes[name])

    @contextmanager
    def extended(self, table: str) -> Iterator[None]:
        """Updates the views above a table that gains columns inside this. Most can do so without coming down."""
        with self.impatient():
            yield
            for view in self._above(table):
                if view.is_ours and view.name not in self._down and self._replace_in_place(view.name, view.query):
                    self._take_down(view.name)
        self._restore()

    @contextmanager
    def set_aside(self, table: str) -> Iterator[None]:
        """Takes down the views above a table while this lasts, and then puts up those that still fit."""
        with self.impatient():
            self._take_down(table)
            yield
        self._restore()

    def forget(self) -> None:
        """Starts afresh, once a transaction has ended."""
        self._down, self._causes = {}, {}

    def require_all_restored(self) -> None:
        """Raises if a view is still down, which undoes the change. Only an old version of one of ours may go."""
        if lost := [view for view in self._down.values() if not view.is_version]:
            # The others fail only because the view beneath them is down.
            cause = next(
                (message for message in map(self._causes.get, self._down) if message and "relation" not in message),
                None,
            )
            fix = "Change or drop it first."
            if lost[0].is_ours and "__" in lost[0].schema:
                fix = f"Give up its environment first: mesh invalidate {lost[0].schema.partition('__')[2]} --sync"
            raise WarehouseError(
                f"this would break the view {lost[0].name}: {cause or self._causes[lost[0].name]}. {fix}"
            )

    def _replace_in_place(self, name: str, query: str) -> str:
        """Tries CREATE OR REPLACE VIEW. Returns why that failed, or nothing."""
        [(comment,)] = self._warehouse.fetch("SELECT obj_description(to_regclass(%s), 'pg_class')", [name])
        return self._attempt(f"CREATE OR REPLACE VIEW {name} AS {query}", _comment(name, query, comment))

    def _above(self, name: str) -> list[_View]:
        return [self._read(oid) for (oid,) in self._warehouse.fetch(_DEPENDENTS, [name])]

    def _take_down(self, name: str) -> None:
        views = self._above(name)
        for view in reversed(views):
            self._warehouse.execute(f"DROP VIEW {view.name}")
        self._down = {view.name: view for view in views} | self._down

    def _read(self, oid: int) -> _View:
        [(name, schema, query, comment, options, grants_and_comments)] = self._warehouse.fetch(_VIEW, [oid])
        _, mark, own_query = (comment or "").partition(_OURS)
        return _View(name, schema, own_query or query, comment, options, grants_and_comments, is_ours=bool(mark))

    def _restore(self) -> None:
        """Puts up each view that fits again. The others may fit after a later step of the same transaction."""
        while restored := [view for view in list(self._down.values()) if self._put_up(view)]:
            for view in restored:
                del self._down[view.name]

    def _put_up(self, view: _View) -> bool:
        own = [_comment(view.name, view.query, view.comment)] if view.is_ours else []
        create = f"CREATE VIEW {view.name} {view.options} AS {view.query}"
        self._causes[view.name] = self._attempt(create, *view.grants_and_comments, *own)
        return not self._causes[view.name]

    def _attempt(self, *statements: str) -> str:
        """Runs statements under a savepoint. Returns why they failed, or nothing."""
        self._warehouse.execute("SAVEPOINT attempt")
        try:
            for statement in statements:
                self._warehouse.execute(statement)
        except Busy:
            raise
        except WarehouseError as error:
            self._warehouse.execute("ROLLBACK TO attempt; RELEASE attempt")
            return error.message
        self._warehouse.execute("RELEASE attempt")
        return ""

    @contextmanager
    def impatient(self) -> Iterator[None]:
        """Limits the wait for a lock to `READER_PATIENCE` while this lasts."""
        self._warehouse.fetch("SELECT set_config('lock_timeout', %s, true)", [READER_PATIENCE])
        yield
        self._warehouse.execute("SET LOCAL lock_timeout TO DEFAULT")


def _comment(name: str, query: str, earlier: str | None) -> str:
    """Builds the COMMENT that keeps a view's query, after any text that a person has written there."""
    text = "\n\n".join(filter(None, [(earlier or "").partition(_OURS)[0].rstrip(), _OURS + query]))
    return f"COMMENT ON VIEW {name} IS {exp.convert(text).sql('postgres')}"
