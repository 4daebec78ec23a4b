"""Plays a story's steps. Each public method is an action, which does nothing where it does not apply."""

import re
import tempfile
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from tests.simulator import times
from tests.simulator.checks import CHECKS
from tests.simulator.checks.verdict import bad_rows
from tests.simulator.files import project_files
from tests.simulator.installation import Installation, Outcome, allowing_loss
from tests.simulator.project import BAD, EVENTS, ORDERED, SOURCES, Row, origin, with_descendants
from tests.simulator.record import Observation, Record, Turn
from tests.simulator.sources import Sources
from tests.simulator.times import DAY, FOREVER, HOUR

MEMORY = Path("/dev/shm")
OUTPUT = "    | "


class Breach(NamedTuple):
    check: str
    step: int
    model: str
    problem: str

    def __str__(self):
        return f"{self.check}, at step {self.step}: {self.model} {self.problem}"


@dataclass
class Result:
    breaches: dict = field(default_factory=dict)
    """The first breach of each check."""
    compared: Counter = field(default_factory=Counter)
    transcript: list = field(default_factory=list)

    def told(self, with_output=False):
        return "\n".join(line for line in self.transcript if with_output or not line.startswith(OUTPUT))


def play(story, server=None, stop_at=None):
    """Plays on DuckDB, or on a Postgres server, to the end or until the check `stop_at` fails."""
    with tempfile.TemporaryDirectory(prefix="simulator-", dir=MEMORY if MEMORY.is_dir() else None) as home:
        installation = Installation(Path(home), server)
        with installation.isolated():
            player = Player(story, installation)
            for step in story.steps:
                player._take(step)
                if stop_at in player.result.breaches or player.is_lost:
                    break
    return player.result


class Player:
    def __init__(self, story, installation):
        self.installation, self.record, self.result = installation, Record(), Result()
        self.first_day = times.moment(story.first_day)
        self.sources = Sources(self.first_day)
        self.files = {model.name: model for model in story.models}
        self.earlier_files, self.tried_files = [], []
        self.record.declared = story.declared
        self.seen = Observation({}, {}, {}, [])
        self.now, self.step_number, self.output = 0, -1, ""
        self.last_run, self.has_dev, self.is_lost = None, False, False

    # What happens to the source

    def late_row(self, day, key):
        start = times.moment(day)
        self.sources.add(Row(key, start + 9 * HOUR, start - DAY, 500 + key))
        self._say(f"-- a late row arrives: id {key} on {day}")

    def correct_day(self, day):
        self.sources.change(_on(day), lambda row: row._replace(v=row.v + 1000))
        self._say(f"-- the values of {day} are corrected")

    def update_row(self, day):
        """As in a table with an `updated_at`, the row leaves its day for the present one."""
        self.record.troubled = True
        self.sources.change(
            lambda row: row.t == times.moment(day) + 3 * HOUR, lambda row: row._replace(t=self.now, v=row.v + 300)
        )
        self._say(f"-- the first row of {day} is updated, and its time is now")

    def spoil(self, day, hour):
        self.record.troubled = True
        self.sources.change(lambda row: row.t == times.moment(day) + hour * HOUR, lambda row: row._replace(v=BAD))
        self._say(f"-- the row of {day} {hour:02}:00 is bad")

    def repair(self):
        self.sources.change(lambda row: row.v < 0, lambda row: row._replace(v=77))
        self._say("-- the bad rows are repaired")

    def empty_day(self, day):
        self.record.troubled |= any(model.audit == "not_empty" for model in self.files.values())
        self.sources.skip(times.moment(day))
        self._say(f"-- no rows will come for {day}")

    def expire(self, before):
        self.record.troubled = True
        self.sources.expire(times.moment(before))
        self._say(f"-- the rows before {before} expire")

    def stall_signal(self):
        self.record.signal_until = min(self.record.signal_until, self.record.now)
        self._say(f"-- the signal stops at {times.text(self.record.signal_until)}")

    def resume_signal(self):
        self.record.signal_until = FOREVER
        self._say("-- the signal is ready again")

    # What happens to the files

    def edit(self, model, **changes):
        if model not in self.files:
            return
        old = self.files[model]
        self.record.troubled |= changes.get("broken", False) or "start" in changes
        if changes.get("broken") is None and "revision" in changes:
            changes["broken"] = False
        self.earlier_files.append(self.files)
        self.files = self.files | {model: replace(old, **changes)}

    def revert(self):
        if self.earlier_files:
            self._go_back_to(self.earlier_files.pop())

    def declare_source(self):
        if not self.record.declared:
            self.record.declared = "columns"
            self._expect_no_rebuild()

    def add_index(self, model):
        self.edit(model, indexed=True)
        self._expect_no_rebuild()

    # Commands

    def plan(self, forward_only=False, allow_loss=False, timed=True):
        flags = " --forward-only" * forward_only + allowing_loss(self.files) * allow_loss
        turn = Turn(publishes=True, forward_only=forward_only, may_lose=tuple(self.files) * allow_loss)
        turn.loads_until = self.now if timed else None
        self._mesh(turn, f"plan --auto-apply{flags}{self._time() * timed}")

    def run(self, is_last=False):
        self._mesh(Turn(loads_until=self.now, is_last=is_last), "run")

    def preview(self, start=None, forward_only=False, before_loader=False):
        flags = f" --start {start}" * bool(start) + " --forward-only" * forward_only
        flags += " --include-unmodified" * (self.files == self.record.code)
        turn = Turn(environment="dev", forward_only=forward_only)
        self._mesh(turn, f"plan dev --auto-apply{flags}{self._time()}", lands=not before_loader)
        self.has_dev |= turn.ok

    def run_dev(self, before_loader=False):
        if self.has_dev:
            self._mesh(Turn(environment="dev"), "run dev", lands=not before_loader)

    def restate(self, model, start, end):
        if model in SOURCES and not self._readers_of(model):
            return
        if model in (*SOURCES, *self.record.code):
            names = self._readers_of(model) if model in SOURCES else (model,)
            turn = Turn(recomputes=names, window=_window(start, end), restates=True)
            self._mesh(turn, f"plan --auto-apply --restate-model {model} --start {start} --end {end}{self._time()}")

    def rollback(self):
        if len(self.record.releases) > 1:
            self.record.troubled = True
            self.tried_files += [release for release in self.record.releases if release not in self.tried_files]
            self._mesh(Turn(publishes=True), f"rollback --auto-apply{self._time()}", asks_what_is_published=True)

    def accept(self):
        """Accepts the first hold that `mesh status` showed after the command before."""
        for name, status in self.seen.status.items():
            if status.failing:
                self.record.accepted[name] = status.failing.get("accepted_range", 0)
                turn = Turn(accepts=name, publishes=True, may_lose=(name,) * ("source_expired" in status.failing))
                self._mesh(turn, f"accept {name}", asks_what_is_published=True)
                return

    def withdraw(self):
        for name, status in self.seen.status.items():
            if status.held and "source_expired" in status.failing:
                self.record.keep(name, self.seen)
                self._mesh(Turn(), f"withdraw {name}")
                return

    def janitor(self):
        if self.has_dev:
            self._mesh(Turn(environment="dev"), "invalidate dev")
        self.has_dev, self.last_run = False, None
        self._mesh(Turn(), "janitor --ignore-ttl")

    # DAG runs

    def tick(self, mode="single"):
        self._dag(Turn(), "a scheduled run", mode=mode)

    def trigger(self, mode="single"):
        self._dag(Turn(), "a manual run", run_type="manual", mode=mode)

    def backfill(self, start, end, mode="single"):
        turn = Turn(recomputes=tuple(self.files), window=_window(start, end))
        self._dag(turn, f"a backfill of {start} to {end}", run_type="backfill", interval=turn.window, mode=mode)

    def clear(self, model):
        if run := self.last_run:
            tasks = [model] if model in run.states else []
            turn = Turn(via="dag", publishes=True)
            told = f"clear {model if tasks else 'all'} in the latest run"
            self._play(turn, told, lambda: _outcome(run.clear(*tasks, now=self.now).execute()), True)

    # The end

    def mend(self):
        """Takes away every cause of failure, after which a run must pass and leave nothing undone."""
        self.repair()
        self.resume_signal()
        self.sources.restore()
        # A table that prod does not show now may hold a bad row too, and come back with a revert.
        if any(bad_rows(state.rows) for state in self.record.past[EVENTS]):
            self.restate(EVENTS, times.text(times.floor(self.first_day, "@monthly")), times.text(self.record.now)[:10])
        self.files = self._mended_files()
        self.plan(allow_loss=self.record.troubled, timed=False)
        self.run()
        for _ in range(4 * len(self.files)):
            if not any("source_expired" in status.failing for status in self.seen.status.values()):
                break
            self.accept()
        if self.files != self.record.code:
            self.plan(allow_loss=True)
        if advice := re.search(r"first run: mesh (plan( --select-model [\w.]+)+)", self.output):
            turn = Turn(publishes=True, may_lose=tuple(self.files))
            arguments = f"{advice[1]} --auto-apply{allowing_loss(self.files)}{self._time()}"
            self._mesh(turn, arguments, asks_what_is_published=True)
            self.plan(allow_loss=True)
        self.run(is_last=True)
        self._judge("ends_well", self.files == self.record.code, "the mended files are not published")

    def _mended_files(self):
        """History keeps its bad rows and a day stays empty, so the audits that would always fail are taken out."""
        spoiled = [name for name, rows in self.seen.rows.items() if bad_rows(rows)]
        spoiled += [name for name in self.files if any(version.broken for version in self.record.versions(name))]
        unaudited = with_descendants(self.files, spoiled)
        files = {}
        for name, model in self.files.items():
            changes = {"audit": ""} if name in unaudited or model.audit == "not_empty" else {}
            changes |= {"broken": False, "revision": 99} if model.broken else {}
            changes |= {"start": self.record.code[name].start} if model.kind in ORDERED else {}
            files[name] = replace(model, **changes)
        return files

    def _take(self, step):
        self.now, self.step_number = times.moment(step.at), self.step_number + 1
        if step.action not in ("preview", "run_dev"):
            self.sources.land(self.now)
        getattr(self, step.action)(**step.arguments)

    def _expect_no_rebuild(self):
        if all(replace(self.record.code[name], indexed=model.indexed) == model for name, model in self.files.items()):
            self._show_files()
            edits = self.installation.edited(self.files, self.now)
            self._say("mesh plan --dry-run --json")
            is_free = edits is not None and set(edits.values()) <= {"metadata"}
            self._judge("tidying_rebuilds_nothing", is_free, f"the dry run finds {edits}")

    def _go_back_to(self, files):
        # Dropping a column of a table that is kept is refused, and so is moving its start back.
        self.record.troubled |= any(self.files[name].extra_column > files[name].extra_column for name in files)
        self.files = files

    def _readers_of(self, source):
        return tuple(name for name, model in self.record.code.items() if origin(self.files, model.parent)[0] == source)

    def _time(self):
        return f" --execution-time '{times.text(self.now)}'"

    def _mesh(self, turn, arguments, lands=True, asks_what_is_published=False):
        turn.precedes_loader = not lands
        if lands:
            self.sources.land(self.now)
        self._play(
            turn, f"mesh {arguments}", lambda: self.installation.mesh(arguments, self.now), asks_what_is_published
        )

    def _dag(self, turn, told, **arguments):
        def execute():
            self.last_run = run = self.installation.scheduler.start(self.now, **arguments).execute()
            turn.loads_until = None if turn.recomputes else int(run.run_after.timestamp())
            return _outcome(run)

        turn.via, turn.publishes = "dag", True
        self._play(turn, f"{told}, mode={arguments['mode']}", execute, self.files != self.record.code)

    def _play(self, turn, told, command, asks_what_is_published):
        """Runs one command, looks at prod, and checks the promises."""
        record, installation = self.record, self.installation
        self._prepare(turn)
        turn.ok, turn.output = command()
        turn.alerts, self.output = installation.take_alerts(), turn.output
        self._say(f"[{times.text(self.now)}] {told}: {'ok' if turn.ok else 'FAILED'}")
        self.result.transcript += [OUTPUT + line for line in turn.output.splitlines()]
        if turn.forward_only:
            edited = [name for name in self.files if self.files[name] != record.code[name]]
            record.keep_tables(self.files, edited)

        is_promoted = turn.publishes and (turn.ok or "Promoted to prod" in turn.output)
        code = self._published() if asks_what_is_published else self.files if is_promoted else record.code
        if not record.code:
            self._judge("first_plan_publishes", code, turn.output[-400:])
        if not code:
            self.is_lost = True
            return
        turn.leaves_a_change = turn.publishes and code != self.files
        record.publish(turn, code)
        self.seen = turn.after = installation.observe(code, self.now)
        record.learn(turn)
        if self.files != turn.code_before or turn.redeployed:
            record.imagine(self.files if self.files != turn.code_before else code, turn)
        for check in CHECKS:
            for verdict in check(record, turn):
                self._judge(verdict.check, not verdict.problem, verdict.problem, verdict.model)
        record.settle(turn)

    def _prepare(self, turn):
        self.installation.fill(self.sources.tables())
        self.installation.write({"landed.txt": str(self.record.signal_until)})
        self._show_files()
        if self.files not in self.tried_files:
            self.tried_files.append(self.files)
        self.record.begin(self.now, self.sources)
        # Time and the source change the status and the views by themselves.
        turn.before = self.seen if turn.environment == "prod" else self.installation.observe(self.record.code, self.now)

    def _show_files(self):
        for name, text in self._write(self.files).items():
            self._say(f"-- {name}\n{text.rstrip()}" if name.startswith(("models", "external")) else f"-- {name}")

    def _write(self, files):
        return self.installation.write(project_files(files, self.record.declared))

    def _published(self):
        """Finds which of the files tried so far prod now has, by asking dry runs what each would change."""
        left = {name: {files[name] for files in self.tried_files} for name in self.files}
        # One refused file makes the whole dry run fail, so the last resort is to try each by itself.
        alone = [self.record.code | {name: model} for name, versions in left.items() for model in versions]
        for files in [self.files, self.record.code, *reversed(self.tried_files), *alone]:
            if any(len(versions) > 1 and files[name] in versions for name, versions in left.items()):
                self._write(files)
                if (edited := self.installation.edited(files, self.now)) is not None:
                    for name, model in files.items():
                        left[name] = left[name] - {model} if name in edited else {model}
        self._write(self.files)
        is_known = all(len(versions) == 1 for versions in left.values())
        self._judge("published_code_is_known", is_known, "the dry runs match no files that were ever tried")
        return {name: versions.pop() for name, versions in left.items()} if is_known else None

    def _judge(self, check, holds, problem, model=""):
        self.result.compared[check] += 1
        if not holds and check not in self.result.breaches:
            self.result.breaches[check] = Breach(check, self.step_number, model, problem)
            self._say(f"!! {check}: {model} {problem}")

    def _say(self, line):
        self.result.transcript.append(line)


def _on(day):
    return lambda row: 0 <= row.t - times.moment(day) < DAY


def _window(start, end):
    return times.moment(start), times.moment(end) + DAY


def _outcome(run):
    return Outcome(run.ok, run.log)
