"""`parse_dag.py REPORT FILE` loads a DAG file with Airflow already imported, as the DAG processor has it."""

import gc
import json
import os
import sys
import time
from pathlib import Path

from airflow.dag_processing.dagbag import DagBag


def clocks() -> tuple[float, float]:
    children = os.times()
    return time.perf_counter(), time.process_time() + children.children_user + children.children_system


report, file = sys.argv[1:]
# The first DAG of a process pays for the rest of Airflow's own imports.
DagBag(Path(file).with_name("bench_warm_up.py"))
gc.freeze()
before = clocks()
bag = DagBag(file)
seconds, cpu_seconds = (after - began for after, began in zip(clocks(), before, strict=True))
if bag.import_errors:
    sys.exit("\n".join(bag.import_errors.values()))
Path(report).write_text(json.dumps([seconds, cpu_seconds, sum(len(dag.tasks) for dag in bag.dags.values())]))
