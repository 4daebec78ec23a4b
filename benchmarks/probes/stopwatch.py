"""`stopwatch.py REPORT COMMAND...` runs a command, and writes its time, CPU time and peak memory.

A child's peak memory starts at its parent's, so the parent must be this small process and not the benchmark.
"""

import json
import os
import sys
import time
from pathlib import Path

report, *command = sys.argv[1:]
began = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(command[0], command, os.environ), 0)
seconds = time.perf_counter() - began
peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
Path(report).write_text(json.dumps([seconds, usage.ru_utime + usage.ru_stime, peak_bytes]))
sys.exit(os.waitstatus_to_exitcode(status))
