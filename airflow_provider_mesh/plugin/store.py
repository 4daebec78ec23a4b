"""What tasks leave for the Models page: a few Variables for each project, overwritten in place.

Each is a JSON object with one field, `secret`, which Airflow hides: only the page's own check of the DAG's permissions
gives access to it. That word must stay out of the Variable's name, or Airflow compiles each value that it loads into
its log filter, which takes seconds. The cover says whose they are, and changes whenever they do.
"""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import msgspec
from airflow.sdk import Variable
from msgspec import Struct
from msgspec.structs import replace

from airflow_provider_mesh.core.alerts.events import Failure
from airflow_provider_mesh.core.common import secrets
from airflow_provider_mesh.core.common.digests import digest
from airflow_provider_mesh.core.common.log import log
from airflow_provider_mesh.dag.spec import ProjectSpec
from airflow_provider_mesh.version import __version__

if TYPE_CHECKING:
    from airflow_provider_mesh.core import api

T = TypeVar("T")
Part = Literal["cover", "definitions", "standing", "failures"]

_ABOUT = "For the Models page. If the cover is deleted, the next run writes all of these again."
# Names and digests are left alone: masking them would cut the links between records.
_FREE_TEXT = {"text", "sql", "error", "cause", "description", "arguments", "sample", "warnings", "refused"}
_FREE_TEXT |= {"blueprint", "jinja_macros"}


class PageIndex(Struct, frozen=True, kw_only=True):
    dag_id: str
    group_id: str | None
    environment: str
    definitions: str = ""
    standing: str = ""
    failures: str = ""


class Tasks(Struct, kw_only=True):
    project: str
    select: tuple[str, ...]
    exclude: tuple[str, ...]
    of_model: dict[str, str]
    for_the_rest: str


class _Envelope(Struct):
    secret: bytes


def key_of(spec_name: str, part: Part) -> str:
    return f"mesh.{spec_name}.page.{part}"


def unpack(text: str, kind: type[T]) -> T:
    return msgspec.json.decode(zlib.decompress(msgspec.json.decode(text, type=_Envelope).secret), type=kind)


def post_run_state(
    spec: ProjectSpec, run: "api.RunContext", last_builds: "dict[str, api.LastBuild]", withheld: Mapping[str, str]
) -> None:
    from airflow_provider_mesh.core import api

    with _never_failing():
        old, progress, tasks = _cover(spec), api.export_progress(run), _tasks(spec)
        reads = [run.graph.version(name).upstream for name in run.graph.snapshots]
        definitions = digest(
            [__version__, run.graph.run.snapshots_id, run.graph.run.selected, progress.environments, tasks, reads]
        )
        new = replace(old, definitions=definitions, standing=digest([definitions, progress, last_builds, withheld]))
        if new.definitions != old.definitions:
            _post(spec, "definitions", (tasks, api.export_definitions(run)))
        if new.standing != old.standing:
            standing = api.RunState(
                run=replace(run.graph.run, files={}),
                progress=progress,
                last_builds=last_builds,
                withheld=dict(withheld),
            )
            _post(spec, "standing", standing)
        _replace_cover(spec, old, new)


def post_failures(spec: ProjectSpec, failures: Sequence[Failure], *, tried_models: bool) -> None:
    """A run that never got to the models leaves what is known of them."""
    with _never_failing():
        old, brief = _cover(spec), [replace(one, traceback="", sample=()) for one in failures]
        if old.failures and not tried_models:
            earlier = unpack(Variable.get(key_of(spec.name, "failures")), list[Failure])
            brief = [replace(one, blocked=()) for one in brief]
            brief += [one for one in earlier if one.subject not in spec.steps]
        new = replace(old, failures=digest(brief) if brief else "")
        if new != old:
            _post(spec, "failures", brief)
        _replace_cover(spec, old, new)


@contextmanager
def _never_failing() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        log.warning("The Models page is not brought up to date: %r", error)


def _tasks(spec: ProjectSpec) -> Tasks:
    return Tasks(
        project=spec.manifest.project,
        select=spec.select,
        exclude=spec.exclude,
        # A model's own task comes before its sensors.
        of_model={name: task_id for task_id, name in reversed(spec.models.items())},
        for_the_rest=spec.steps.get("promote") or spec.steps["run"],
    )


def _cover(spec: ProjectSpec) -> PageIndex:
    blank = PageIndex(dag_id=spec.dag_id, group_id=spec.group_id, environment=spec.environment)
    text = Variable.get(key_of(spec.name, "cover"), default=None)
    found = msgspec.json.decode(text, type=PageIndex) if text else blank
    return found if found.environment == blank.environment else blank


def _replace_cover(spec: ProjectSpec, old: PageIndex, new: PageIndex) -> None:
    if new != old:
        Variable.set(key_of(spec.name, "cover"), msgspec.json.encode(new).decode(), description=_ABOUT)


def _post(spec: ProjectSpec, part: Part, value: object) -> None:
    plain = _masked(msgspec.to_builtins(value)) if secrets.known() else value
    packed = msgspec.json.encode(_Envelope(zlib.compress(msgspec.json.encode(plain)))).decode()
    Variable.set(key_of(spec.name, part), packed, description=_ABOUT)


def _masked(value: Any, is_free_text: bool = False) -> Any:
    if isinstance(value, dict):
        return {key: _masked(one, is_free_text or key in _FREE_TEXT) for key, one in value.items()}
    if isinstance(value, list | tuple):
        return [_masked(one, is_free_text) for one in value]
    return secrets.mask(value) if is_free_text and isinstance(value, str) else value
