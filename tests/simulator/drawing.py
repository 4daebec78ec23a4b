"""Draws a project, and a few weeks of its life, from a seed."""

import random
from dataclasses import replace

from tests.simulator import times
from tests.simulator.project import (
    APPEND_ONLY,
    EVENTS,
    ORDERED,
    RATES,
    SCD2,
    UNSTORED,
    WINDOWED,
    Model,
    origin,
    with_descendants,
)
from tests.simulator.story import Step, Story
from tests.simulator.times import DAY, HOUR

FIRST_DAYS = ("2024-03-22", "2024-10-19")
"""The clocks change, and a month ends, within two weeks of each."""
ZONES = ("Europe/London", "Europe/Berlin", "America/New_York", "Asia/Tokyo")
KINDS = {
    "time_range": 9,
    "full": 4,
    "view": 3,
    "embedded": 1.5,
    "seed": 0.6,
    "unique_key": 3,
    "by_partition": 1.3,
    "unmanaged": 1,
    "accumulating": 1.3,
    "self_keyed": 1,
    "scd2_by_time": 0.8,
    "scd2_by_column": 0.6,
    "scd2_snapshot": 0.8,
}
SHAPES = {
    "time_range": {"copy": 5, "daily": 2, "rolling": 2, "other_date": 1.5, "running": 1.2},
    "full": {"copy": 3, "daily": 1, "totals": 1, "latest": 1},
    "view": {"copy": 4, "daily": 1},
    "embedded": {"copy": 4, "daily": 1},
    "by_partition": {"copy": 1, "daily": 1},
    "accumulating": {"totals": 1},
    "self_keyed": {"own_totals": 1},
    **{kind: {"latest": 1} for kind in ("unique_key", *SCD2)},
}
COMMANDS = 16


def draw(seed):
    dice = Dice(seed)
    first_day = dice.choice(FIRST_DAYS)
    models = {}
    for letter in "abcdefgh"[: dice.randint(5, 8)]:
        models[f"s.{letter}"] = _model(dice, f"s.{letter}", times.moment(first_day), models)
    declared = dice.weighted({"": 6, "columns": 1, "audited": 1})
    return Story(first_day, tuple(models.values()), Author(dice, times.moment(first_day), models).steps(), declared)


class Dice(random.Random):
    def weighted(self, weights):
        return self.choices(list(weights), list(weights.values()))[0]

    def chance(self, share):
        return self.random() < share


def _model(dice, name, first_day, earlier):
    kind = dice.weighted(KINDS)
    model = Model(name, kind, times.text(first_day + 2 * DAY))
    if kind == "seed":
        return model
    parent = EVENTS if not earlier or dice.chance(0.2) else dice.choice([*earlier, *list(earlier)[-2:]])
    model = replace(model, parent=parent, shape=dice.weighted(SHAPES.get(kind, {"copy": 1})))
    model = replace(model, star=dice.chance(0.4 if parent == EVENTS else 0.1))
    if kind not in UNSTORED:
        model = _scheduled(dice, model, first_day)
    is_plain = all(view.shape == "copy" for view in origin(earlier, parent)[1])
    if model.shape == "copy" and kind in ("time_range", "full") and is_plain and dice.chance(0.2):
        return replace(model, python=True, star=False, lookback=0, batch_size=0)
    if model.shape == "copy" and kind in ("time_range", "full", "view") and dice.chance(0.35):
        by_time = kind == "time_range" and dice.chance(0.4)
        model = replace(model, joined=dice.choice([RATES, *earlier]), joins_by_time=by_time)
    if kind == "embedded":
        return model
    may_be_empty = (kind, model.shape, parent, model.cron) != ("time_range", "copy", EVENTS, "@daily")
    audit = dice.weighted({"": 5, "blocking": 3, "warning": 1.5, "not_empty": 0 if may_be_empty else 12})
    return replace(model, audit=audit, signal=kind in WINDOWED and dice.chance(0.12))


def _scheduled(dice, model, first_day):
    goes_day_by_day = model.shape == "running" or model.kind in ("scd2_by_time", "scd2_by_column")
    is_slow_hourly = goes_day_by_day or model.kind == "self_keyed"
    cron = dice.weighted(
        {
            "@daily": 10,
            "0 6 * * *": 3,
            "@hourly": 0 if is_slow_hourly or model.shape == "daily" else 2.5,
            "@weekly": 1,
            "@monthly": 0.7 if model.kind in ("time_range", "unique_key") and not goes_day_by_day else 0,
        }
    )
    model = replace(model, cron=cron, zone=dice.choice(ZONES) if dice.chance(0.25) else "UTC")
    if cron == "@monthly":
        return replace(model, start=times.text(times.floor(first_day, cron)), zone=dice.choice(("UTC", *ZONES)))
    if model.kind not in WINDOWED:
        return model
    return replace(
        model,
        filters_on=dice.weighted({"timestamps": 2, "comparisons": 1, "dates": 0 if cron == "@hourly" else 2}),
        lookback=dice.weighted({0: 5, 1: 2, 3: 1}) if model.kind not in APPEND_ONLY else 0,
        batch_size=1 if goes_day_by_day else dice.weighted({0: 4, 3: 0 if cron == "@hourly" else 1}),
        disable_restatement=model.kind == "time_range" and model.shape != "running" and dice.chance(0.06),
    )


class Author:
    """Writes a story as a string of episodes, each a few steps that belong together."""

    def __init__(self, dice, first_day, models):
        self.dice, self.first_day, self.models = dice, first_day, models
        self.now = first_day + dice.randint(5, 7) * DAY + dice.choice((0, 7, 12)) * HOUR
        self.written, self.commands, self.revision = [], 0, 0

    def steps(self):
        episodes = {
            self.ordinary_days: 4,
            self.late_data: 3,
            self.bad_day: 3,
            self.empty_day: 0.3 + 3 * any(model.audit == "not_empty" for model in self.models.values()),
            self.expiry: 1.2,
            self.stalled_signal: 3 * any(model.signal for model in self.models.values()),
            self.change: 4,
            self.previewed_change: 3,
            self.broken_change: 2,
            self.moved_start: 1,
            self.second_thoughts: 1.5,
            self.meddling: 2.5,
        }
        self.command("plan")
        while self.commands < COMMANDS - 3:
            self.dice.weighted(episodes)()
        # At noon on a Sunday, after two days with no run, every cron but a monthly one is due.
        self.now = times.latest_tick(self.now + 9 * DAY, "@weekly", "UTC") + 12 * HOUR
        self.event("mend")
        return tuple(self.written)

    def ordinary_days(self):
        for _ in range(self.dice.randint(1, 3)):
            self.wait()
            self.load()

    def late_data(self):
        day = self.day(self.dice.choice((1, 1, 2, 4)))
        action = self.dice.weighted({"late_row": 3, "correct_day": 2, "update_row": 1})
        self.event(action, day=day, **({"key": self.dice.choice((1, 2, 5, 90))} if action == "late_row" else {}))
        if self.dice.chance(0.5):
            self.recompute(day)
        self.next_day()
        self.load()

    def bad_day(self):
        self.next_day()
        day = self.day(1)
        self.event("spoil", day=day, hour=15)
        if self.dice.chance(0.2):
            self.command("run_dev")
        self.load()
        for _ in range(self.dice.randint(1, 2)):
            reaction = self.dice.choice(("accept", "grow", "repair", "wait", "older window"))
            if reaction == "grow":
                self.event("spoil", day=day, hour=3)
            if reaction in ("accept", "grow"):
                self.command("accept")
            elif reaction == "older window":
                self.recompute(self.day(4))
            else:
                self.event("repair") if reaction == "repair" else self.wait()
                self.load()
        if self.dice.chance(0.8):
            self.event("repair")
            self.recompute(day)
            if self.dice.chance(0.25):
                self.event("spoil", day=day, hour=3)
                self.recompute(day)
                self.event("repair")

    def empty_day(self):
        self.event("empty_day", day=self.day(-1))
        for _ in range(3):
            self.next_day()
            self.load()
        self.command("accept")

    def expiry(self):
        self.event("expire", before=times.text(self.first_day + 4 * DAY))
        if self.dice.chance(0.5):
            self.recompute(times.text(self.first_day + 3 * DAY))
        else:
            self.edit(self.dice.choice([name for name, model in self.models.items() if model.parent in ("", EVENTS)]))
            self.deploy()
        way_out = self.dice.choice(("accept", "withdraw", "forward_only", "allow_loss"))
        self.command(way_out) if way_out in ("accept", "withdraw") else self.command("plan", **{way_out: True})

    def stalled_signal(self):
        self.event("stall_signal")
        self.next_day()
        if self.dice.chance(0.4):
            self.edit()
            self.deploy()
        self.load()
        self.event("resume_signal")
        self.load()

    def change(self):
        self.edit()
        if self.dice.chance(0.4):
            self.wait()
        self.command("plan", forward_only=True) if self.dice.chance(0.2) else self.deploy()

    def previewed_change(self):
        self.edit()
        options = self.dice.choice(({}, {}, {"start": self.day(2)}, {"start": self.day(2)}, {"forward_only": True}))
        if self.dice.chance(0.3):
            self.next_day()
            options["before_loader"] = True
        self.command("preview", **options)
        if self.dice.chance(0.5):
            self.next_day()
            self.command("run_dev", before_loader=self.dice.chance(0.5))
        self.deploy()

    def broken_change(self):
        audited = {name for name, model in self.models.items() if model.audit == "blocking"}
        caught = [name for name in self.models if audited & set(with_descendants(self.models, [name]))]
        if not caught:
            return
        self.revision += 1
        self.event("edit", model=self.dice.choice(caught), revision=self.revision, broken=True)
        if has_second_edit := self.dice.chance(0.4):
            self.edit()
        if self.dice.chance(0.6):
            self.next_day()
        self.command("plan", forward_only=True) if self.dice.chance(0.2) else self.deploy()
        for _ in range(1 + has_second_edit):
            self.event("revert")
        self.load()

    def moved_start(self):
        if movable := [model for model in self.models.values() if model.kind in WINDOWED and model.cron != "@monthly"]:
            model = self.dice.choice(movable)
            self.event("edit", model=model.name, start=times.text(self.first_day + self.dice.choice((0, 0, 3)) * DAY))
            self.deploy()
            if model.kind in ORDERED:
                self.event("revert")

    def second_thoughts(self):
        self.change()
        if self.dice.chance(0.6):
            self.wait()
            self.load()
        if self.dice.chance(0.5):
            self.command("rollback")
        self.event("revert")
        self.deploy()

    def meddling(self):
        action = self.dice.weighted({"trigger": 3, "clear": 2, "janitor": 1, "tidy": 2, "recompute": 2})
        if action == "clear":
            self.wait()
            self.command("tick", mode=self.mode())
            self.command("clear", model=self.dice.choice(list(self.models)))
        elif action == "tidy":
            tables = [name for name, model in self.models.items() if model.kind in WINDOWED and not model.python]
            if tables and self.dice.chance(0.5):
                self.event("add_index", model=self.dice.choice(tables))
            self.event("declare_source")
            self.deploy()
        elif action == "recompute":
            self.recompute(self.day(self.dice.randint(1, 4)))
        else:
            self.command(action, **({"mode": self.mode()} if action == "trigger" else {}))

    def edit(self, name=None):
        model = self.models[name or self.dice.choice(list(self.models))]
        self.revision += 1
        change = self.dice.weighted({"revision": 4, "extra_column": 2.5, "owner": 1, "padding": 1.5})
        if change == "padding" and model.kind == "seed":
            change = "revision"
        value = {"extra_column": True, "owner": f"owner{self.revision}"}.get(change, self.revision)
        self.event("edit", model=model.name, **{change: value})

    def load(self):
        self.command("run") if self.dice.chance(0.6) else self.command("tick", mode=self.mode())

    def deploy(self):
        if self.dice.chance(0.55):
            self.command("plan", timed=self.dice.chance(0.6))
        else:
            self.command("tick", mode=self.mode())

    def recompute(self, day):
        if self.dice.chance(0.5):
            self.command("backfill", start=day, end=day, mode=self.mode())
        else:
            stored = [name for name, model in self.models.items() if model.kind not in (*UNSTORED, "seed")]
            model = self.dice.choice(stored) if stored and self.dice.chance(0.4) else EVENTS
            self.command("restate", model=model, start=day, end=day)

    def mode(self):
        return "tasks" if self.dice.chance(0.25) else "single"

    def wait(self):
        """An hour, until the next 06:00 or 23:00, a night, or an outage of some days."""
        span = self.dice.weighted({"hour": 1, 6: 2, 23: 1, "night": 4, "outage": 1})
        if span in (6, 23):
            self.now += (span * HOUR - self.now - 1) % DAY + 1
        elif span == "hour":
            self.now += HOUR
        else:
            self.next_day(self.dice.randint(2, 4) if span == "outage" else 1)

    def next_day(self, days=1):
        self.now += days * DAY - self.now % DAY + self.dice.choice((0, 0, 1, 7)) * HOUR

    def day(self, days_ago):
        return times.text(self.now - self.now % DAY - days_ago * DAY)

    def command(self, action, **arguments):
        self.commands += 1
        self.event(action, **arguments)
        # Two commands never start in the same second.
        self.now += 60

    def event(self, action, **arguments):
        self.written.append(Step(times.text(self.now), action, arguments))
