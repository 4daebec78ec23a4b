"""Runs one command of a tool, and says what it cost."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from benchmarks.environments import Environment
from benchmarks.results import BenchmarkError, Cost

PROBES = Path(__file__).with_name("probes")


@dataclass(frozen=True)
class Shell:
    """Runs the programs of `environment` in `root`. Their output is kept beside it."""

    environment: Environment
    root: Path
    timeout: float

    def run(self, program: str, *arguments: object, variables: Mapping[str, str] | None = None) -> Cost:
        log, report = self.root.parent / "commands.log", self.root.parent / "cost.json"
        command = [self.environment.program(program), *map(str, arguments)]
        with log.open("a") as output:
            print("$", *command, file=output, flush=True)
            process = subprocess.Popen(
                [sys.executable, "-IS", PROBES / "stopwatch.py", report, *command],
                cwd=self.root,
                env={**self.environment.variables(), **(variables or {})},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        try:
            status = process.wait(self.timeout)
        except subprocess.TimeoutExpired:
            raise BenchmarkError(f"{program} took over {self.timeout:g} s") from None
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        if status:
            raise BenchmarkError(f"{program} exited with status {status}\nIts output is in {log}")
        return Cost(*json.loads(report.read_text()))
