"""What a story has shown so far, and from that the states in which a reader may have found each parent."""

from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from tests.simulator import meaning, times
from tests.simulator.project import APPEND_ONLY, FORWARD_ONLY, SOURCES, UNSTORED, WINDOWED, with_descendants
from tests.simulator.times import FOREVER


class Status(NamedTuple):
    state: str
    until: int
    gaps: list
    waits_for: str
    failing: dict
    """The number of failing rows by audit, in a held batch of any version."""
    held: tuple | None
    """The bounds of the published version's held batch."""

    @property
    def is_current(self):
        return self.state in ("complete", "pending")


class Observation(NamedTuple):
    rows: dict
    columns: dict
    status: dict
    report: list
    """`mesh status --json` as it was printed."""


class Alert(NamedTuple):
    event: str
    environment: str
    model: str
    audit: str | None
    span: tuple | None


class State(NamedTuple):
    """The rows that a relation had in some turn, when it was filled up to `until`."""

    turn: int
    until: int
    rows: tuple


class Kept(NamedTuple):
    """A table's rows and its parents' when a forward-only change, or a withdrawal, told it to keep what it had."""

    turn: int
    until: int
    rows: tuple
    parents: dict


@dataclass
class Turn:
    """One command or DAG run: what it asks for, and then what came of it."""

    via: str = "cli"
    environment: str = "prod"
    loads_until: int | None = None
    """Set if it should load all that is due at that moment."""
    publishes: bool = False
    forward_only: bool = False
    recomputes: tuple = ()
    window: tuple = (0, 0)
    restates: bool = False
    accepts: str = ""
    may_lose: tuple = ()
    is_last: bool = False
    precedes_loader: bool = False

    ok: bool = True
    output: str = ""
    alerts: list = field(default_factory=list)
    before: Observation | None = None
    after: Observation | None = None
    code_before: dict = field(default_factory=dict)
    leaves_a_change: bool = False
    """It tried to publish the files, and prod still differs from them."""
    redeployed: list = field(default_factory=list)
    """The models whose code was replaced in this turn, and their descendants."""


class Record:
    def __init__(self):
        self.clocks = []
        """The time of each turn. The first is turn 1."""
        self.code = {}
        """The published models by name, parents first."""
        self.releases = []
        self.rows = {}
        self.past = defaultdict(list)
        self.shown = defaultdict(set)
        """The rows of each table after each earlier turn, with how far it was loaded."""
        self.written_at = {}
        self.kept = {}
        self.forward_only = defaultdict(set)
        """The revisions under which a model's table may hold rows of other code."""
        self.recomputed = defaultdict(list)
        """A start, an end and a turn, for each window that was named and so cannot hold older rows of a source."""
        self.looked_back = defaultdict(list)
        self.rebuilding = set()
        self.may_lose = set()
        self.accepted = {}
        """How many failing rows each model's acceptance may still let through."""
        self.alerted = {}
        """The latest alert of each open failure, by model and sender. The CLI and the DAG each remember their own."""
        self.told_of_hold = set()
        """Those of them that are surely of the published version, which has been held ever since."""
        self.unpublished = set()
        """The models for which a build of other code, their own or an ancestor's, has failed."""
        self.declared = ""
        self.signal_until = FOREVER
        self.expired = ()
        self.troubled = False
        """Whether anything has happened that gives a command a reason to fail."""

    @property
    def number(self):
        return len(self.clocks)

    @property
    def now(self):
        return self.clocks[-1]

    def turn_before(self, moment):
        return bisect_left(self.clocks, moment)

    def versions(self, name):
        return list(dict.fromkeys(release[name] for release in self.releases))

    def current(self, name):
        """What a query would read from a relation now."""
        if name in self.rows:
            return self.rows[name]
        return meaning.query(self.code[name], self.current(self.code[name].parent)) if name in self.code else ()

    def states(self, name, any_time=False):
        """The states of a relation that a reader's rows may come from.

        A reader follows a table's changes, so only the present one counts, unless `any_time`. It does not follow a
        source or a FULL model.
        """
        if name in SOURCES:
            return self.past[name]
        model = self.code[name]
        if model.kind not in (*UNSTORED, "full"):
            return self.past[name] if any_time else [State(FOREVER, FOREVER, self.rows[name])]
        inputs = self.states(model.parent, any_time or model.kind == "full")
        states = [
            State(FOREVER if model.kind == "full" else state.turn, state.until, meaning.query(version, state.rows))
            for version in (self.versions(name) if any_time else [model])
            for state in inputs
        ]
        if model.kind == "full" and self.forward_only[name]:
            states += self.past[name]
        return _latest_of_each(states)

    def oldest_turn(self, name, start):
        """The earliest turn whose source rows the interval may still show."""
        windows = self.recomputed[name] + self.looked_back[name]
        return max((turn for first, end, turn in windows if first <= start < end), default=0)

    def begin(self, now, sources):
        self.clocks.append(now)
        self.expired = tuple(sources.expired)
        for name, rows in sources.tables().items():
            self.rows[name] = rows
            self._remember(name, sources.landed_until, rows)

    def publish(self, turn, code):
        turn.code_before = self.code
        edited = [name for name, model in code.items() if self.code.get(name) != model]
        turn.redeployed = with_descendants(code, edited)
        if self.code:
            keeping = [name for name in turn.redeployed if code[name].kind in FORWARD_ONLY]
            self.keep_tables(code, edited if turn.forward_only else keeping)
        if edited:
            self.code = code
            self.releases.append(code)

    def keep_tables(self, code, names):
        for name in with_descendants(code, names):
            self.forward_only[name] |= {code[name].revision, self.code[name].revision}

    def learn(self, turn):
        """Takes in what the checks of this turn may rely on."""
        self.rows = {name: self.rows[name] for name in SOURCES} | turn.after.rows
        self.may_lose |= set(with_descendants(self.code, turn.may_lose))
        for name, model in self.code.items():
            if model.kind not in UNSTORED and name in turn.after.status and name in self.rows:
                until = turn.after.status[name].until if model.kind in WINDOWED else self.now
                self._remember(name, FOREVER if model.kind == "seed" else until, self.rows[name])
                self._note_reloads(turn, model)
        for name in turn.redeployed:
            self.kept.pop(name, None)
            if self.code[name].revision in self.forward_only[name]:
                self.keep(name, turn.after)
        self.rebuilding |= {*turn.redeployed, *with_descendants(self.code, turn.recomputes * turn.restates)}

    def settle(self, turn):
        """Takes in what only later turns may rely on."""
        for name, rows in turn.after.rows.items():
            if status := turn.after.status.get(name):
                self.shown[name].add((rows, status.until))
                if turn.ok and status.is_current:
                    self.rebuilding.discard(name)
            if rows != turn.before.rows.get(name):
                self.written_at[name] = self.now
            if rows != turn.before.rows.get(name) or (status and status.is_current):
                self.accepted.pop(name, None)
        if turn.accepts and turn.ok:
            self.alerted = {key: alert for key, alert in self.alerted.items() if alert.model != turn.accepts}
        for alert in turn.alerts:
            if alert.environment == "prod" and alert.event == "recovered":
                self.alerted.pop((alert.model, turn.via), None)
            elif alert.environment == "prod":
                self.alerted[alert.model, turn.via] = alert
                self.told_of_hold.discard((alert.model, turn.via))
                if not turn.leaves_a_change:
                    self.told_of_hold.add((alert.model, turn.via))
        held = {name for name, status in turn.after.status.items() if status.held}
        self.told_of_hold = {key for key in self.told_of_hold if key[0] in held}

    def keep(self, name, observation):
        if name in observation.status:
            parents = {parent: self.current(parent) for parent in self.code[name].parents}
            self.kept[name] = Kept(self.number, observation.status[name].until, self.current(name), parents)

    def imagine(self, files, turn):
        """Notes what a build of these files would hold. No view shows it, but a table that read it may be reused."""
        edited = with_descendants(files, [name for name in files if files[name] != turn.code_before.get(name)])
        self.unpublished |= set() if turn.ok else set(edited)
        for is_caught_up in (False, True):
            built, reach = {}, {}
            for name, model in files.items():
                reach[name] = self._reach(model, turn, is_caught_up and name in edited)
                if name in edited and model.kind not in APPEND_ONLY:
                    parent = built[model.parent] if model.parent in built else self.current(model.parent)
                    until = min(reach[name], reach.get(model.parent, FOREVER))
                    built[name] = meaning.from_scratch(model, parent, times.floor(min(until, self.now), model.cron))
                    self._remember(name, until, built[name])
                reach[name] = min(reach[name], reach.get(model.parent, FOREVER))

    def _reach(self, model, turn, is_caught_up):
        if model.kind not in WINDOWED:
            return self.now
        if is_caught_up or model.name not in turn.before.status:
            return times.horizon(self.now, model.cron, model.zone)
        return turn.before.status[model.name].until

    def _remember(self, name, until, rows):
        self.past[name] = _latest_of_each([*self.past[name], State(self.number, until, rows)])

    def _note_reloads(self, turn, model):
        name, status = model.name, turn.after.status[model.name]
        if name in turn.redeployed:
            self.looked_back.pop(name, None)
            return
        if name in turn.recomputes and turn.ok and status.is_current and not model.disable_restatement:
            self.recomputed[name].append((*turn.window, self.number))
        loaded = turn.before.status[name].until
        if status.until > loaded and status.is_current and turn.before.status[name].held is None:
            self.looked_back[name].append((times.back(loaded, model.cron, model.lookback), status.until, self.number))


def _latest_of_each(states):
    """One state for each content, with the latest turn and moment at which the relation had it."""
    latest = {}
    for state in states:
        turn, until, _ = latest.get(state.rows, state)
        latest[state.rows] = State(max(turn, state.turn), max(until, state.until), state.rows)
    return list(latest.values())
