"""Presses Airflow's buttons at random while a source breaks and is mended, and checks what is said against the rows.

The same story is played on the in-process scheduler, with many seeds, and on a real one. A `stage` has:

    sql(text), write(files), alerts(), asset_events(), has_plan(run), is_behind()
    trigger(), go_on(run, dice), settle(run) -> (state, {task: state}, {task: try})
    clear(run, tasks, downstream, only_failed), mark(run, task, state), kill(run)
"""

import os
import random
from collections import Counter

TASKS = ["plan", "s.a", "s.a-audits", "s.b", "s.b-audits", "s.total", "promote", "report"]
MODELS = ["s.a", "s.b", "s.total"]
BREAKS_AUDIT, BREAKS_QUERY = -1, 0
_BY_DAY = "kind INCREMENTAL_BY_TIME_RANGE (time_column day), audits (accepted_range(column := v, min_v := 0))"
_IN_BATCH = "WHERE day BETWEEN @start_date AND @end_date"


def seeds(default):
    return range(*map(int, os.environ.get("MESH_BUTTON_SEEDS", default).split(":")))


def files(factor):
    value = "CASE WHEN v = 0 THEN error('no luck') ELSE v END"
    return {
        "models/a.sql": f"MODEL (name s.a, {_BY_DAY}); SELECT day, {value} AS v FROM raw.days {_IN_BATCH}",
        "models/b.sql": f"MODEL (name s.b, {_BY_DAY}); SELECT day, v * {factor} AS v FROM s.a {_IN_BATCH}",
        "models/total.sql": "MODEL (name s.total, kind FULL); SELECT SUM(v)::INT AS v FROM s.b",
    }


class Story:
    """`raw.days` has a row for each loaded day. Each round changes the last, and triggers a run to load it again."""

    def __init__(self, stage, seed):
        self.stage, self.dice, self.steps = stage, random.Random(seed), [f"seed {seed}"]
        self.runs, self.factor, self.value = [], 1, 1
        self.rows, self.events, self.heard = self._rows(), Counter(stage.asset_events()), len(stage.alerts())
        self.unannounced, self.alerted, self.tries = set(), set(), {}
        self.checked = Counter()

    def play(self, rounds):
        try:
            for _ in range(rounds):
                self._round()
            self._set_source(good=True)
            self._trigger()
            assert self._check(self.runs[-1]) == "success"
        except AssertionError as error:
            error.add_note("\n".join(self.steps))
            raise
        return self.checked

    def _round(self):
        dice = self.dice
        self._set_source(good=dice.random() < 0.35)
        if dice.random() < 0.3:
            self.factor += 1
            self.steps.append(f"s.b multiplies by {self.factor}")
            self.stage.write(files(self.factor))
        self._trigger()
        if dice.random() < 0.5:
            self.steps.append(f"meanwhile, at {self.stage.go_on(self.runs[-1], dice)}:")
            self._press(self.runs[-1], is_running=True)
        self._check(self.runs[-1])
        for _ in range(dice.randint(1, 3)):
            if self.value <= 0 and dice.random() < 0.5:
                self._set_source(good=True)
            run = dice.choice(self.runs) if dice.random() < 0.2 else self.runs[-1]
            self._press(run)
            self._check(run)

    def _set_source(self, good):
        self.value = len(self.steps) + 100 if good else self.dice.choice([BREAKS_AUDIT, BREAKS_QUERY])
        self.steps.append(f"the last day has {self.value}")
        self.stage.sql(f"UPDATE raw.days SET v = {self.value} WHERE day = (SELECT MAX(day) FROM raw.days)")

    def _trigger(self):
        self.runs.append(self.stage.trigger())
        self.steps.append(f"trigger run {len(self.runs)}")

    def _press(self, run, is_running=False):
        dice = self.dice
        button = dice.choice(["only failed", "clear", "clear", "mark", "mark", *(["kill"] * 2 * is_running)])
        if button == "kill":
            action, arguments = self.stage.kill, ()
        elif button == "mark":
            # To mark `report` is to choose the run's colour, which no code can prevent.
            action, arguments = self.stage.mark, (dice.choice(TASKS[:-1]), dice.choice(["success", "failed"]))
        elif button == "clear":
            tasks = dice.sample(TASKS, dice.randint(1, 3))
            action, arguments = self.stage.clear, (tasks, dice.random() < 0.5, dice.random() < 0.2)
        else:
            action, arguments = self.stage.clear, (TASKS, False, True)
        self.steps.append(f"run {self.runs.index(run) + 1}: {button} {arguments}")
        action(run, *arguments)

    def _rows(self):
        return {name: self.stage.sql(f"SELECT list(v ORDER BY v) FROM {name}")[0][0] for name in MODELS}

    def _check(self, run):
        state, states, tries = self.stage.settle(run)
        has_reported = tries["report"] > self.tries.get(run, 0)
        self.tries[run], rows = tries["report"], self._rows()
        self.steps.append(f"  {state}: {states} {rows}")
        [(source,)] = self.stage.sql("SELECT list(v ORDER BY v) FROM raw.days")
        is_current = {
            "s.a": rows["s.a"] == source,
            "s.b": rows["s.b"] == [v * self.factor for v in rows["s.a"]],
            "s.total": rows["s.total"] == [sum(rows["s.b"])],
        }
        assert min(rows["s.a"] + rows["s.b"]) > 0, "a bad row is visible"
        was_open = set(self.alerted)
        self._check_alerts(rows)
        events = Counter(self.stage.asset_events())
        self.unannounced |= {name for name in MODELS if rows[name] != self.rows[name]}
        self.unannounced -= set(events - self.events)
        self.rows, self.events = rows, events
        if not has_reported:
            assert ("run", None) not in self.alerted - was_open, "a `report` that has not run is said to be killed"
        elif state == "failed":
            assert self.alerted, "the run is red, and no failure is open"
            self.checked["red"] += 1
        if has_reported and run == self.runs[-1]:
            if state == "success":
                assert all(is_current.values()), f"the run is green, and {is_current}"
                assert "failed" not in states.values(), "the run is green, and a task is red"
                assert not self.alerted, f"the run is green, and nothing has ended the failure of {self.alerted}"
                assert not self.unannounced, f"the run is green, and {self.unannounced} has had no asset event"
                self.checked["green"] += 1
            elif "failed" not in map(states.get, TASKS[:-1]) and self.stage.has_plan(run):
                is_done = all(is_current.values()) and not self.stage.is_behind()
                assert not is_done or ("run", None) in self.alerted, "the run is red, with no red task and no work left"
        return state

    def _check_alerts(self, rows):
        for alert in self.stage.alerts()[self.heard :]:
            self.heard += 1
            failures = {(failure["subject"], failure["audit"]) for failure in alert["failures"]}
            self.steps.append(f"  {alert['title']}: {[failure['cause'][:70] for failure in alert['failures']]}")
            if alert["event"] != "recovered":
                self.alerted |= failures
                continue
            assert failures <= self.alerted, "a recovery from what was never alerted"
            self.alerted -= failures
            if any(subject == "s.a" for subject, _ in failures):
                assert self.value > 0 or rows["s.a"] != self.rows["s.a"] or self._was_only_stopped(alert)
            self.checked["recovered"] += 1

    @staticmethod
    def _was_only_stopped(alert):
        """A task may have been stopped with nothing left to do, which says nothing of the source."""
        return not any(failure["audit"] or "no luck" in failure["cause"] for failure in alert["failures"])
