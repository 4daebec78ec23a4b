"""Plays docs/tutorial.md from top to bottom, and compares what it shows with what happens.

| On the page | Here |
|---|---|
| A block after "write `path`:" | The file is written. |
| A `console` block | Each `$ mesh` command runs, and must print exactly the lines below it. |
| An `sh` block, or "clear `task`" | The folder is made, or the DAG runs. |
| A block after "the log of `task`:" | It must be part of that task's output, with `…` for lines left out. |
| A table of tasks, or a chain of them | They must be the latest run's states, or its order. |
"""

import contextlib
import io
import json
import re
import shlex
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path

import pytest

from tests.conformance.player import Player
from tests.dag.driver import Scheduler, clock

PAGE = (Path(__file__).parents[1] / "docs" / "tutorial.md").read_text(encoding="utf-8")
STEP = re.compile(
    r"(?:[Ww]rite `(?P<path>\S+)`:\n\n|log of `(?P<task>\S+)`:\n\n)?^```(?P<language>\w+)\n(?P<text>(?s:.*?))^```"
    r"|clear `(?P<cleared>\S+)`"
    r"|^\| Task \| State \|\n.*\n(?P<states>(?:\|.*\n)+)",
    re.MULTILINE,
)
TODAY = datetime.strptime(re.search(r"is from (\d+ \w+ \d{4})", PAGE)[1], "%d %B %Y").replace(hour=12, tzinfo=UTC)


def without_timings(output):
    return re.sub(r"\d+\.\d+ s\b", "_ s", output)


class Reader:
    """Follows the page, with `home` as the home folder. Each step is a minute after the one before."""

    def __init__(self, home):
        self.home, self.now = home, int(TODAY.timestamp())
        self.terminal = self.scheduler = self.run = None
        self.dag_id, self.logs = "", {}

    def follow(self, step):
        self.now += 60
        if step["path"]:
            self.write(step["path"], step["text"])
        elif step["task"]:
            excerpt = ".*".join(map(re.escape, step["text"].split("…\n")))
            assert re.search(excerpt, self.logs[step["task"]], re.DOTALL), self.logs[step["task"]]
        elif step["cleared"]:
            self.execute(self.run.clear(step["cleared"], now=self.now))
            assert self.run.ok
        elif step["states"]:
            assert self.run.states == dict(re.findall(r"`(\S+)` \| (\w+)", step["states"]))
        else:
            {"sh": self.shell, "console": self.session, "text": self.chain}[step["language"]](step["text"])

    def write(self, path, text):
        self.terminal.write({path: text})
        if path.endswith(".py"):
            self.dag_id, project = re.search(r'MeshDag\(dag_id="(\w+)", project="(\w+)"\)', text).groups()
            self.scheduler = Scheduler((self.terminal.folder / path).resolve().parent / project)

    def session(self, text):
        before, *commands = re.split(r"^\$ mesh ", text, flags=re.MULTILINE)
        assert not before
        for command in commands:
            arguments, shown = re.fullmatch(r'((?:"[^"]*"|[^"\n])*)\n(.*)', command, re.DOTALL).groups()
            # The stopped clock does not reach the warehouse.
            with clock(self.now):
                printed = self.terminal.run(arguments.replace("current_date", f"DATE '{TODAY:%Y-%m-%d}'"))
            assert without_timings(printed) == without_timings(shown)

    def shell(self, text):
        for line in text.splitlines():
            match shlex.split(line):
                case ["mkdir", "-p", folder]:
                    (self.home / folder.removeprefix("~/")).mkdir(parents=True)
                case ["cd", folder]:
                    self.terminal = Player(self.home / folder.removeprefix("~/"))
                case ["airflow", "dags", "unpause", self.dag_id]:
                    self.start("scheduled")
                case ["airflow", "dags", "trigger", self.dag_id]:
                    self.start("manual")
                case ["airflow", "dags", "trigger", self.dag_id, "--conf", conf]:
                    self.start("manual", json.loads(conf))
                case _:
                    pytest.fail(f"cannot play: {line}")

    def chain(self, text):
        tasks = text.strip().split(" ─▶ ")
        assert tasks == list(self.run.states)
        for earlier, later in pairwise(tasks):
            assert later in self.run.dag.get_task(earlier).downstream_task_ids

    def start(self, run_type, conf=None):
        self.execute(self.scheduler.start(self.now, run_type, conf, dag_id=self.dag_id))

    def execute(self, run):
        """Runs one task at a time, to keep what each logs and prints apart, as Airflow does."""
        self.run = run
        for task, following in pairwise([*run.states, None]):
            earlier = len(run.log)
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                run.execute(until=following)
            self.logs[task] = f"{run.log[earlier:]}\n{printed.getvalue()}"


def test_the_tutorial_shows_what_happens(tmp_path):
    reader, steps = Reader(tmp_path), list(STEP.finditer(PAGE))
    assert sum(bool(step["language"]) for step in steps) == PAGE.count("```") / 2
    for step in steps:
        try:
            reader.follow(step)
        except Exception as error:
            line = PAGE.count("\n", 0, step.start()) + 1
            error.add_note(f"at docs/tutorial.md:{line}")
            raise
    assert reader.run.ok
