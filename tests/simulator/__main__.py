"""python -m tests.simulator --seeds 0:100"""

import argparse
import multiprocessing
import sys
import time
from collections import Counter
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

from tests.simulator.drawing import draw
from tests.simulator.shrinking import shrink
from tests.simulator.story import Story


def main():
    options = _options()
    if options.engine:
        _use_engine(options.engine.resolve())
    with _server(options.postgres) as server, _transactions(options.transactions):
        return _replay(options, server) if options.replay else _explore(options, server)


def _options():
    parser = argparse.ArgumentParser(prog="python -m tests.simulator")
    parser.add_argument("--seeds", type=_seeds, default="0:10", help="FIRST:END without END, or a list such as 3,17")
    parser.add_argument("--replay", type=Path, metavar="FILE", help="play a saved story, and print it")
    parser.add_argument("--postgres", action="store_true", help="start a Postgres, and use it in place of DuckDB")
    parser.add_argument("--transactions", choices=["dml", "none"], help="give DuckDB weaker transactions")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--no-shrink", action="store_true", help="only list the seeds that fail")
    parser.add_argument("--check", help="shrink to this check's failure, not to the first")
    parser.add_argument("--out", type=Path, default=Path(".simulator_cache"), help="the folder for shrunk stories")
    parser.add_argument("--engine", type=Path, metavar="DIR", help="test the package of another checkout")
    parser.add_argument("--verbose", action="store_true", help="print the commands' output too")
    return parser.parse_args()


def _seeds(written):
    return range(*map(int, written.split(":"))) if ":" in written else [int(seed) for seed in written.split(",")]


def _use_engine(checkout):
    sys.path.insert(0, str(checkout))
    import airflow_provider_mesh

    if (found := Path(airflow_provider_mesh.__file__).parents[1]) != checkout:
        sys.exit(f"The package was imported from {found}, not from {checkout}.")


def _server(is_wanted):
    from tests.postgres.server import running_postgres

    return running_postgres() if is_wanted else nullcontext()


def _transactions(weaker):
    if not weaker:
        return nullcontext()
    from tests.warehouse.limited import duckdb_with

    return duckdb_with(weaker)


def _play(story, server, stop_at=None):
    # Not imported earlier, as it imports the package that --engine chooses.
    from tests.simulator.player import play

    return play(story, server, stop_at)


def _replay(options, server):
    result = _play(Story.load(options.replay), server)
    print(result.told(options.verbose))
    return bool(result.breaches)


def _explore(options, server):
    compared, failed, failing_seeds, seconds = Counter(), Counter(), 0, 0
    try_seed = partial(_try_seed, options, server)
    with multiprocessing.get_context("fork").Pool(options.jobs, maxtasksperchild=100) as pool:
        for report, result, spent in pool.imap_unordered(try_seed, options.seeds):
            compared += result.compared
            failed.update(list(result.breaches))
            failing_seeds += bool(result.breaches)
            seconds += spent
            if report:
                print(report, flush=True)
    print(f"\n{'check':32}{'comparisons':>12}{'failing seeds':>15}")
    for check in sorted(compared):
        print(f"{check:32}{compared[check]:12}{failed[check] or '':15}")
    seeds = len(options.seeds)
    print(f"{failing_seeds} of {seeds} seeds failed. A seed took {seconds / seeds:.1f} s of CPU.")
    return bool(failing_seeds)


def _try_seed(options, server, seed):
    story, began = draw(seed), time.process_time()
    try:
        result = _play(story, server)
    except Exception as error:
        error.add_note(f"in seed {seed}")
        raise
    spent = time.process_time() - began
    if not result.breaches:
        return "", result, spent
    report = f"seed {seed}: {', '.join(result.breaches)}"
    check = options.check or next(iter(result.breaches))
    if check in result.breaches and not options.no_shrink:
        story = shrink(story, lambda smaller: _play(smaller, server, check).breaches.get(check))
        options.out.mkdir(parents=True, exist_ok=True)
        replace(story, about=f"Seed {seed} failed {check}.").save(path := options.out / f"{seed}_{check}.json")
        report += f"\n{_play(story, server, check).told(options.verbose)}\nSaved as {path}\n"
    elif options.verbose:
        report += "".join(f"\n    {breach}" for breach in result.breaches.values())
    return report, result, spent


if __name__ == "__main__":
    sys.exit(main())
