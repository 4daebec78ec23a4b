"""What tasks leave for the Models page: a few Variables for each project, overwritten in place.

Each is a JSON object with one field, `secret`, which Airflow hides: only the page's own check of the DAG's permissions
gives access to it. That word must stay out of the Variable's name, or Airflow compiles each value that it loads into
its log filter, which takes seconds. The index says whose they are, and changes whenever they do.
"""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from airflow_provider_mesh.core.alerts.events import Failure
from airflow_provider_mesh.core.common import secrets
from airflow_provider_mesh.core.common.digests import digest
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.common.log import log
from airflow_provider_mesh.dag.spec import ProjectSpec
from airflow_provider_mesh.variables import Variables
from airflow_provider_mesh.version import __version__

if TYPE_CHECKING:
    from airflow_provider_mesh.core import api

T = TypeVar("T")
Part = Literal["cover", "definitions", "standing", "failures"]
"""The last word of each Variable's key."""
INDEX: Part = "cover"
RUN_STATE: Part = "standing"

_ABOUT = "For the Models page. If the cover is deleted, the next run writes all of these again."
# Names and digests are left alone: masking them would cut the links between records.
_FREE_TEXT = {"text", "sql", "error", "cause", "description", "arguments", "sample", "warnings", "refused"}
_FREE_TEXT |= {"blueprint", "jinja_macros"}


class PageIndex(Struct, frozen=True, kw_only=True):
    """Names a project's DAG, and holds the digest of each of its other Variables."""

    dag_id: str
    group_id: str | None
    environment: str
    definitions: str = ""
    run_state: str = field(default="", name="standing")
    failures: str = ""


class Tasks(Struct, kw_only=True):
    """What the page needs of the DAG: its selectors, its files, and the task whose log tells of each model."""

    project: str
    select: tuple[str, ...]
    exclude: tuple[str, ...]
    of_model: dict[str, str]
    fallback: str = field(name="for_the_rest")
    """The task that builds the models which have none of their own."""
    applied: dict[str, str] | None = None
    """The manifest's digest of each model whose file is applied. None if the DAG applies no files."""
    sql: dict[str, str] = {}
    """The published queries that have comments, as they are written."""


class _Envelope(Struct):
    secret: bytes


def unpack(text: str, kind: type[T]) -> T:
    """Decodes the text of a Variable that `_save` wrote."""
    return msgspec.json.decode(zlib.decompress(msgspec.json.decode(text, type=_Envelope).secret), type=kind)


def save_run_state(
    spec: ProjectSpec, context: "api.RunContext", last_builds: "dict[str, api.LastBuild]", withheld: Mapping[str, str]
) -> None:
    """Saves the models' definitions and their state after a run, each only if it has changed."""
    from airflow_provider_mesh.core import api

    graph, run = context.graph, context.graph.run
    with _never_failing():
        variables = Variables(spec.dag_id, spec.name)
        old, progress, tasks = _read_index(spec, variables), api.export_progress(context), _tasks(spec)
        reads = [graph.version(name).upstream for name in graph.snapshots]
        applied = graph.state.environment(spec.environment).applied.get(spec.name, {}) if spec.auto_apply else None
        planned = [run.snapshots_id, run.selected, progress.environments, reads, applied]
        definitions = digest([__version__, spec.manifest.content, planned, tasks])
        new = replace(old, definitions=definitions, run_state=digest([definitions, progress, last_builds, withheld]))
        if new.definitions != old.definitions:
            queries = {name: api.commented_query(spec.root, graph.model(name)) for name in graph.snapshots}
            tasks.sql = {name: query for name, query in queries.items() if query}
            tasks.applied = None if applied is None else _applied_files(spec, context, applied)
            _save(variables, "definitions", (tasks, api.export_definitions(context)))
        if new.run_state != old.run_state:
            run_state = api.RunState(
                run=replace(run, files={}), progress=progress, last_builds=last_builds, withheld=dict(withheld)
            )
            _save(variables, RUN_STATE, run_state)
        _replace_index(variables, old, new)


def save_failures(spec: ProjectSpec, failures: Sequence[Failure], *, tried_models: bool) -> None:
    """Saves a run's failures. If it never got to the models, their earlier failures are kept."""
    with _never_failing():
        variables = Variables(spec.dag_id, spec.name)
        old, brief = _read_index(spec, variables), [replace(failure, traceback="", sample=()) for failure in failures]
        if old.failures and not tried_models:
            earlier = unpack(variables.get("page.failures") or "", list[Failure])
            brief = [replace(failure, blocked=()) for failure in brief]
            brief += [failure for failure in earlier if failure.subject not in spec.steps]
        new = replace(old, failures=digest(brief) if brief else "")
        if new != old:
            _save(variables, "failures", brief)
        _replace_index(variables, old, new)


@contextmanager
def _never_failing() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        log.warning("The Models page is not brought up to date: %r", error)


def _applied_files(spec: ProjectSpec, context: "api.RunContext", applied: Mapping[str, str]) -> dict[str, str]:
    """Returns the manifest's digest of each model whose file is published, or is as the DAG last applied it."""
    from airflow_provider_mesh.core import api

    live, parsed = context.graph.live, {node.name: node.definition for node in spec.nodes}

    def among(digests: Mapping[str, str]) -> set[str]:
        return {
            name for name in digests.keys() & live.keys() if digests[name] in (applied.get(name), live[name].definition)
        }

    if (found := among(parsed)) != parsed.keys():
        # The manifest is made without the Airflow connection, whose dialect is part of a model's digest.
        with suppress(MeshError):
            found |= among(
                {name: digest(model) for name, model in api.load_project(context.session.config).models.items()}
            )
    return {name: parsed[name] for name in parsed if name in found}


def _tasks(spec: ProjectSpec) -> Tasks:
    return Tasks(
        project=spec.manifest.project,
        select=spec.select,
        exclude=spec.exclude,
        # A model's own task comes before its sensors.
        of_model={name: task_id for task_id, name in reversed(spec.models.items())},
        fallback=spec.steps.get("promote") or spec.steps["run"],
    )


def _read_index(spec: ProjectSpec, variables: Variables) -> PageIndex:
    blank = PageIndex(dag_id=spec.dag_id, group_id=spec.group_id, environment=spec.environment)
    text = variables.get(f"page.{INDEX}")
    found = msgspec.json.decode(text, type=PageIndex) if text else blank
    return found if found.environment == blank.environment else blank


def _replace_index(variables: Variables, old: PageIndex, new: PageIndex) -> None:
    if new != old:
        variables.set(f"page.{INDEX}", msgspec.json.encode(new).decode(), _ABOUT)


def _save(variables: Variables, part: Part, value: object) -> None:
    plain = _masked(msgspec.to_builtins(value)) if secrets.known() else value
    packed = msgspec.json.encode(_Envelope(zlib.compress(msgspec.json.encode(plain)))).decode()
    variables.set(f"page.{part}", packed, _ABOUT)


def _masked(value: Any, is_free_text: bool = False) -> Any:
    if isinstance(value, dict):
        return {key: _masked(item, is_free_text or key in _FREE_TEXT) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_masked(item, is_free_text) for item in value]
    return secrets.mask(value) if is_free_text and isinstance(value, str) else value
