"""Input past a stated limit is refused, within a cap on memory and on processor time."""

import resource
import subprocess

import pytest

from tests.conformance.player import DEFAULT_CONFIG, MESH
from tests.project.support import write

pytestmark = pytest.mark.slow

MEMORY, SECONDS = 1 << 30, 20
HEADER = "MODEL (name s.a, kind FULL);\n"
BY_TIME = "MODEL (name s.a, kind INCREMENTAL_BY_TIME_RANGE (time_column t, batch_size 1), {}); SELECT @start_ts AS t"
ALIASES = "variables:\n  v0: &v0 [1]\n" + "".join(
    f"  v{n + 1}: &v{n + 1} [{', '.join([f'*v{n}'] * 9)}]\n" for n in range(12)
)


def model(text):
    return {"models/a.sql": text}


def jinja(text):
    return model(f"{HEADER}JINJA_QUERY_BEGIN; {text} JINJA_END;")


def config(text):
    return {"config.yaml": DEFAULT_CONFIG + text} | model("SELECT 1 AS a")


PAST_A_LIMIT = {
    "file size": (model("SELECT 1 AS a" + " " * 2_000_000), "2 MB"),
    "brackets": (model("SELECT " + "(" * 100_000 + "1" + ")" * 100_000), "deep"),
    "subqueries": (model("SELECT * FROM (" * 5000 + "SELECT 1 AS a" + ")" * 5000), "deep"),
    "macro recursion": (model(HEADER + "@DEF(f, x -> @f(x)); SELECT @f(1) AS a"), "deep"),
    "macro growth": (model(HEADER + "SELECT " + "@EACH([1, 2, 3, 4], x -> " * 20 + "1" + ")" * 20), "macro"),
    "Jinja recursion": (jinja("{% macro f() %}{{ f() }}{% endmacro %} SELECT {{ f() }}"), "recursion"),
    "Jinja growth": (
        jinja("{% for n in range(99999) %}" * 2 + "1, " + "{% endfor %}" * 2),
        "10,000,000",
    ),
    "YAML aliases": (config(ALIASES), "aliases counted"),
    "YAML that holds itself": (config("variables: &v {a: *v}\n"), "aliases counted"),
    "YAML nesting": (config("variables: {a: " + "[" * 100_000 + "]" * 100_000 + " }\n"), "nest"),
    "intervals": (model(BY_TIME.format("cron '@hourly', start '1024-01-01'")), "the limit is 2,000,000"),
}


def capped(folder, files, *arguments):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
        resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS))

    # Each thread reserves memory, and by default there is one for each core.
    one_thread = DEFAULT_CONFIG.replace("}", ", connector_config: {threads: 1} }")
    write(folder, {"config.yaml": one_thread} | files)
    return subprocess.run([*MESH, "plan", *arguments], cwd=folder, preexec_fn=cap, capture_output=True, text=True)


@pytest.mark.parametrize("case", PAST_A_LIMIT)
def test_a_refusal_names_the_file_and_the_limit(tmp_path, case):
    files, words = PAST_A_LIMIT[case]
    done = capped(tmp_path, files, "--auto-apply")
    said = done.stdout + done.stderr
    assert (done.returncode, "Traceback" in said) == (1, False), said[-2000:]
    assert words in said and next(iter(files)) in said and len(said) < 2000, said[:2000]


def test_a_plan_does_not_grow_with_the_number_of_intervals(tmp_path):
    files = model(BY_TIME.format("cron '*/5 * * * *', start '2010-01-01'"))
    assert "2010-01-01" in capped(tmp_path, files, "--dry-run", "--execution-time", "2024-01-01").stdout


def test_a_plan_does_not_grow_with_the_number_of_paths_through_views(tmp_path):
    source = "MODEL (name s.v0, kind INCREMENTAL_BY_TIME_RANGE (time_column t, lookback 1)); SELECT @start_date AS t{}"
    views = {"models/w0.sql": "MODEL (name s.w0); SELECT t FROM s.v0"} | {
        f"models/{side}{n + 1}.sql": f"MODEL (name s.{side}{n + 1}, depends_on (s.w{n})); SELECT * FROM s.v{n}"
        for side in "vw"
        for n in range(30)
    }
    for day, added in ((3, ""), (4, ", 1 AS added")):
        files = views | {"models/v0.sql": source.format(added)}
        done = capped(tmp_path, files, "--auto-apply", "--execution-time", f"2024-01-0{day}")
        assert done.returncode == 0, done.stderr
