"""Runs the real `MeshDag` in this process, standing in only for Airflow's database and for the clock.

    scheduler = Scheduler(folder)
    run = scheduler.start(now).execute()
    run.clear("s.orders", now=later).execute()

Times are seconds since the epoch. Nothing here knows what the tasks do, so it also drives earlier releases.
"""

import itertools
import json
import logging
import os
import signal
import tempfile
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from pathlib import Path
from typing import NamedTuple
from unittest import mock
from uuid import uuid4

import pendulum


@contextmanager
def _airflow_home(folder):
    before = os.environ.get("AIRFLOW_HOME")
    os.environ["AIRFLOW_HOME"] = folder
    try:
        yield
    finally:
        if before is None:
            del os.environ["AIRFLOW_HOME"]
        else:
            os.environ["AIRFLOW_HOME"] = before


# Importing Airflow reads its config from its home, and makes folders there.
_IMPORT_HOME = tempfile.TemporaryDirectory(prefix="airflow-")
with _airflow_home(_IMPORT_HOME.name):
    from airflow.exceptions import AirflowRescheduleException, AirflowSensorTimeout, DownstreamTasksSkipped
    from airflow.sdk import BaseOperator, Variable
    from airflow.sdk.bases.operator import ExecutorSafeguard
    from airflow.sdk.execution_time.context import OutletEventAccessors
    from airflow.timetables.base import TimeRestriction

    from airflow_provider_mesh import MeshDag
    from airflow_provider_mesh.compat import AirflowFailException, AirflowSkipException, AirflowTaskTimeout

FAILED = {"failed", "upstream_failed"}
FINISHED = {"success", "skipped", "removed", *FAILED}
_CALLBACKS = {
    "success": "on_success_callback",
    "failed": "on_failure_callback",
    "skipped": "on_skipped_callback",
    "up_for_retry": "on_retry_callback",
}
_REQUIRED = object()
_package_log = logging.getLogger("airflow_provider_mesh")
_task_log = _package_log.getChild("task")
_readings = {}


@contextmanager
def clock(seconds):
    """Stops `time.time` at that second. Each reading is a microsecond later, also in the next block at that second."""
    if seconds not in _readings:
        _readings.clear()
        _readings[seconds] = itertools.count(1)
    readings, before = _readings[seconds], (time.time, time.time_ns)
    time.time = lambda: seconds + next(readings) / 1e6
    time.time_ns = lambda: int(seconds) * 10**9 + next(readings) * 1000
    try:
        yield
    finally:
        time.time, time.time_ns = before


class AssetEvent(NamedTuple):
    uri: str
    extra: dict


class Variables(dict):
    """Airflow's Variables, as text by key."""

    def installed(self):
        return mock.patch.multiple(
            Variable, create=True, get=self._get, set=self._set, delete=self._delete, keys=self._keys
        )

    def _get(self, key, default=_REQUIRED, deserialize_json=False):
        if key not in self and default is not _REQUIRED:
            return default
        return json.loads(self[key]) if deserialize_json else self[key]

    def _set(self, key, value, description=None, serialize_json=False):
        self[key] = json.dumps(value) if serialize_json else str(value)

    def _delete(self, key):
        self.pop(key, None)

    def _keys(self, prefix=None):
        return [key for key in self if key.startswith(prefix or "")]


class Scheduler:
    """One Airflow installation, with DAGs for the project in `folder`."""

    def __init__(self, folder, run_class=None):
        self._run_class = run_class or Run
        self.folder, self.variables = Path(folder).resolve(), Variables()
        self.runs = {}
        self._home = tempfile.TemporaryDirectory(prefix="airflow-")

    def start(self, now, run_type="scheduled", conf=None, interval=None, dag_id="x", run_id=None, **arguments):
        """Creates a run and executes nothing. `interval` is a start and an end, which a backfill must be given."""
        run = self._run_class(self, now, run_type, conf or {}, interval, run_id, {"dag_id": dag_id, **arguments})
        self.runs[dag_id, run.run_id] = run
        return run

    def parse(self, **arguments):
        with _airflow_home(self._home.name):
            return MeshDag(project=self.folder, **arguments)

    @contextmanager
    def worker(self, now):
        """The surroundings in which a task runs."""
        # No task here is still running when it is marked, so there is no heartbeat to wait for.
        at_once = mock.patch.dict(os.environ, AIRFLOW__WORKERS__MIN_HEARTBEAT_INTERVAL="0")
        with _airflow_home(self._home.name), at_once, self.variables.installed(), clock(now):
            yield


@dataclass
class TaskInstance:
    """A task's row in Airflow's database, and the `ti` of its context."""

    run: "Run"
    task_id: str
    max_tries: int
    state: str | None = None
    try_number: int = 0
    first_poke: int | None = None
    xcoms: dict = field(default_factory=dict)
    hostname = "worker"
    map_index = -1

    def xcom_push(self, key, value):
        self.xcoms[key] = json.dumps(value)

    def xcom_pull(self, task_ids=None, key="return_value", default=None):
        if task_ids is None or isinstance(task_ids, str):
            value = self.run.xcom(task_ids or self.task_id, key)
            return default if value is None else value
        return [self.xcom_pull(task_id, key, default) for task_id in task_ids]

    def get_task_states(self, dag_id, task_ids=None, run_ids=None):
        states = self.run.states
        return {self.run.run_id: {task_id: states[task_id] for task_id in task_ids or states if task_id in states}}

    def get_dagrun_state(self, dag_id, run_id):
        # One that this scheduler does not know belongs to another process.
        return getattr(self.run.scheduler.runs.get((dag_id, run_id)), "state", "running")

    def get_first_reschedule_date(self, context):
        # A sensor measures its wait against the real time.
        return pendulum.now("UTC").subtract(seconds=self.run.now - self.first_poke)


class Run:
    """A DAG run, and the `dag_run` of its tasks' context.

    Its tasks and their order are those of the files when it was started or last cleared. The operators come from the
    files as they are at each `execute`, since a worker parses the DAG again.
    """

    triggering_user_name = None

    def __init__(self, scheduler, now, run_type, conf, interval, run_id, arguments):
        self.scheduler, self.now, self.run_type, self.conf = scheduler, now, run_type, conf
        self.dag_id, self.run_id = arguments["dag_id"], run_id or f"{run_type}__{uuid4().hex[:12]}"
        self.clear_number, self.instances, self.assets = 0, {}, []
        self._arguments, self._log, self._has_ended = arguments, _Lines(), False
        self._read_shape()
        self.data_interval_start, self.data_interval_end = (
            map(pendulum.from_timestamp, interval) if interval else self._interval_from_timetable()
        )
        is_manual = run_type == "manual"
        self.run_after = pendulum.from_timestamp(now) if is_manual else self.data_interval_end
        self.logical_date = self.run_after if is_manual else self.data_interval_start

    @property
    def states(self):
        return {task_id: instance.state for task_id, instance in self.instances.items()}

    @property
    def ok(self):
        """Whether the last tasks passed. As in Airflow, a teardown has no say."""
        tasks = {task.task_id: task for task in self.dag.tasks if not task.is_teardown}
        leaves = [task_id for task_id, task in tasks.items() if not task.downstream_task_ids & tasks.keys()]
        return all(self.instances[task_id].state in ("success", "skipped") for task_id in leaves)

    @property
    def state(self):
        return "running" if not self._has_ended else "success" if self.ok else "failed"

    @property
    def log(self):
        return "\n".join(self._log.lines)

    def xcom(self, task_id, key="return_value"):
        instance = self.instances.get(task_id)
        return json.loads(instance.xcoms.get(key, "null")) if instance else None

    def execute(self, until=None, now=None):
        """Runs the tasks that have not run, stopping before the task `until`, or after the first with "models".

        A task with retries left is tried again at once. A sensor that goes on waiting is poked once for each call.
        """
        end = {None: None, "models": 1}[until] if until in (None, "models") else self._order.index(until)
        with self._working(now) as dag:
            for task_id in self._order[:end]:
                instance = self.instances[task_id]
                if instance.state not in FINISHED:
                    instance.state = self._state_from_upstream(task_id) or instance.state or "scheduled"
                    self._run_if_ready(dag, instance)
            self._end_if_finished(dag)
        return self

    def clear(self, *task_ids, now=None, downstream=True, only_failed=False):
        """Resets these tasks and what is downstream, or all tasks, for the next `execute`."""
        self.now = self.now if now is None else now
        self._read_shape()
        chosen = self._with_downstream(task_ids or self._order) if downstream else task_ids
        self._reset([task_id for task_id in chosen if not only_failed or self.instances[task_id].state in FAILED])
        return self

    def mark(self, task_id, state):
        """Sets a task's state. As in Airflow, that clears the failed tasks below it."""
        self.instances[task_id].state = state
        below = self._with_downstream([task_id]) - {task_id}
        self._reset([other for other in below if self.instances[other].state in FAILED])
        return self

    def mark_failed(self):
        """Ends the run by hand, which skips the tasks that have not run and calls no callback."""
        for instance in self.instances.values():
            instance.state = instance.state if instance.state in FINISHED else "skipped"
        self._has_ended = True
        return self

    def _reset(self, task_ids):
        for task_id in task_ids:
            instance = self.instances[task_id]
            instance.state, instance.first_poke = None, None
            instance.max_tries = instance.try_number + self.dag.get_task(task_id).retries
        if task_ids:
            self.clear_number += 1
            self._has_ended = False

    def retry(self, task_id, now=None):
        """Tries a task again at once. The tasks that its failure had stopped are left for the next `execute`."""
        for later in self._with_downstream([task_id]):
            if self.instances[later].state == "upstream_failed":
                self.instances[later].state = None
        with self._working(now) as dag:
            self._try(dag, self.instances[task_id])
        return self

    def _read_shape(self):
        self.dag = self.scheduler.parse(**self._arguments)
        upstream = {task_id: sorted(task.upstream_task_ids) for task_id, task in sorted(self.dag.task_dict.items())}
        self._order = list(TopologicalSorter(upstream).static_order())
        for task_id in self._order:
            self.instances.setdefault(task_id, TaskInstance(self, task_id, self.dag.get_task(task_id).retries))
        for task_id in self.instances.keys() - upstream.keys():
            self.instances[task_id].state = "removed"

    def _interval_from_timetable(self):
        assert self.run_type != "backfill", "a backfill needs an interval"
        timetable = self.dag.timetable
        if self.run_type == "manual":
            return timetable.infer_manual_data_interval(run_after=pendulum.from_timestamp(self.now))
        with clock(self.now):
            anytime = TimeRestriction(earliest=None, latest=None, catchup=False)
            return timetable.next_dagrun_info(last_automated_data_interval=None, restriction=anytime).data_interval

    def _with_downstream(self, task_ids):
        found = set(task_ids)
        for task_id in self._order:
            if self.dag.get_task(task_id).upstream_task_ids & found:
                found.add(task_id)
        return found

    @contextmanager
    def _working(self, now):
        self.now = self.now if now is None else now
        dag = self.scheduler.parse(**self._arguments)
        with self.scheduler.worker(self.now), self._log.capturing():
            yield dag

    def _state_from_upstream(self, task_id):
        """The state that a task gets without running, if any."""
        task = self.dag.get_task(task_id)
        rule, above = task.trigger_rule.value, {self.instances[parent].state for parent in task.upstream_task_ids}
        assert rule in ("all_success", "none_failed", "all_done", "all_done_setup_success"), f"unknown rule {rule}"
        if rule in ("all_success", "none_failed") and above & FAILED:
            return "upstream_failed"
        if rule == "all_success" and "skipped" in above:
            return "skipped"
        # Airflow skips a cleared task again if it is directly below the task that skipped it.
        for parent in task.upstream_task_ids:
            decision = self.xcom(parent, "skipmixin_key") or {}
            if self.instances[parent].state in FINISHED and task_id in decision.get("skipped", ()):
                return "skipped"
        return None

    def _run_if_ready(self, dag, instance):
        parents = self.dag.get_task(instance.task_id).upstream_task_ids
        if instance.state in FINISHED:
            return
        if any(self.instances[parent].state not in FINISHED for parent in parents):
            instance.state = None
            return
        self._try(dag, instance)
        while instance.state == "up_for_retry":
            self._try(dag, instance)

    def _try(self, dag, instance):
        if not dag.has_task(instance.task_id):
            instance.state = "removed"
            return
        if instance.state != "up_for_reschedule":
            instance.try_number += 1
        if instance.first_poke is None:
            instance.first_poke = self.now
        instance.state, instance.xcoms = "running", {}
        task = dag.get_task(instance.task_id).prepare_for_execution()
        context = self._context(dag) | {"task": task, "ti": instance, "task_instance": instance}
        with _handling_sigterm(task):
            state = self._call(task, instance, context)
        instance.state = state if instance.state == "running" else instance.state
        if instance.state == "success":
            self.assets += [
                AssetEvent(event.dest_asset_key.uri, json.loads(json.dumps(event.extra)))
                for outlet in task.outlets
                for event in context["outlet_events"][outlet].asset_alias_events
            ]
        if instance.state in _CALLBACKS:
            _call_back(getattr(task, _CALLBACKS[instance.state]), context)

    def _call(self, task, instance, context):
        """Executes the operator, and returns the state in which that leaves it."""
        token = ExecutorSafeguard.tracker.set(task)
        try:
            if (result := task.execute(context)) is not None:
                instance.xcom_push("return_value", result)
        except DownstreamTasksSkipped as skip:
            for task_id in self.instances.keys() & set(skip.tasks):
                if self.instances[task_id].state not in ("running", "success", "failed"):
                    self.instances[task_id].state = "skipped"
        except AirflowSkipException as reason:
            _task_log.info("Skipping: %s", reason)
            return "skipped"
        except AirflowRescheduleException:
            return "up_for_reschedule"
        except BaseException as error:
            # A test's own stand-in for a kill goes through, as Ctrl-C does.
            if not isinstance(error, Exception | AirflowTaskTimeout) and type(error).__name__ != "Terminated":
                raise
            is_airflows = type(error).__module__.startswith("airflow.")
            _task_log.error("Task failed: %s", error, exc_info=not is_airflows)
            is_final = isinstance(error, AirflowFailException | AirflowSensorTimeout)
            return "failed" if is_final or instance.try_number > instance.max_tries else "up_for_retry"
        finally:
            ExecutorSafeguard.tracker.reset(token)
        return "success"

    def _context(self, dag):
        return {
            "dag": dag,
            "dag_run": self,
            "run_id": self.run_id,
            "params": {name: dag.params.get_param(name).value for name in dag.params} | self.conf,
            "logical_date": self.logical_date,
            "data_interval_start": self.data_interval_start,
            "data_interval_end": self.data_interval_end,
            "outlet_events": OutletEventAccessors(),
        }

    def _end_if_finished(self, dag):
        if not self._has_ended and set(self.states.values()) <= FINISHED:
            self._has_ended = True
            callbacks, reason = (
                (dag.on_success_callback, "success") if self.ok else (dag.on_failure_callback, "task_failure")
            )
            _call_back(callbacks, self._context(dag) | {"reason": reason})


@contextmanager
def _handling_sigterm(task):
    """Installs the handler that Airflow's task runner does."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    earlier = signal.signal(signal.SIGTERM, lambda *_: task.on_kill())
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, earlier)


def _call_back(callbacks, context):
    """Airflow would only log a callback's error. Here it fails the test."""
    for callback in callbacks if isinstance(callbacks, list) else filter(None, [callbacks]):
        callback(context)


class _Lines(logging.Handler):
    def __init__(self):
        super().__init__()
        self.lines = []

    def emit(self, record):
        self.lines.append(self.format(record))

    @contextmanager
    def capturing(self):
        level = _package_log.level
        _package_log.setLevel(logging.INFO)
        try:
            with (
                mock.patch.multiple(_package_log, handlers=[self], propagate=False),
                mock.patch.object(BaseOperator, "log", _task_log),
            ):
                yield
        finally:
            _package_log.setLevel(level)
