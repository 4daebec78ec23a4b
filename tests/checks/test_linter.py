import pytest

CLEAN = {
    "external_models.yaml": "- {name: raw.orders, columns: {id: INT, amount: INT, state: TEXT}}",
    "models/m.sql": "MODEL (name s.m, audits (not_null(columns := id)));\nSELECT id FROM raw.orders",
    "tests/test_m.yaml": "t: {model: s.m, inputs: {raw.orders: []}, outputs: {query: []}}",
}
STAR = "MODEL (name s.m{});\nSELECT\n  *\nFROM raw.orders"
CUSTOM = "from sqlmesh.core.linter.rule import Rule\n\nclass NoMissingOwner(Rule):\n    pass\n"


def linter(settings):
    return {"config.yaml": f"linter: {{enabled: true, {settings}}}"}


def test_a_clean_project_passes_all_rules(shop):
    shop.write(CLEAN | linter("rules: ALL"))
    shop.run("lint", mentions=["0 error(s), 0 warning(s)"])


@pytest.mark.parametrize(
    "rule, query, line",
    [
        ("noselectstar", "SELECT id AS n,\n o.* FROM raw.orders o", 3),
        ("invalidselectstarexpansion", "SELECT *\nFROM raw.orders", 3),
        ("ambiguousorinvalidcolumn", "SELECT\n nope FROM raw.orders", 3),
        ("nomissingaudits", "SELECT 1 AS a", 1),
        ("nomissingunittest", "SELECT 1 AS a", 1),
        ("nomissingexternalmodels", "SELECT id\nFROM raw.orders", 3),
        ("NoAmbiguousProjections", "SELECT id,\n amount + 1 FROM raw.orders", 3),
    ],
)
def test_each_of_sqlmeshs_rules(shop, rule, query, line):
    shop.write({"models/m.sql": f"MODEL (name s.m);\n{query}"} | linter(f"rules: [{rule}]"))
    shop.run("lint", ok=False, mentions=[f"models/m.sql:{line}: error", rule, "hint:", "1 error(s)"])


@pytest.mark.parametrize(
    "settings, model, level",
    [
        ("rules: [TS0700]", STAR.format(""), "error"),
        ("warn_rules: ALL, rules: [noselectstar]", STAR.format(""), "error"),
        ("warn_rules: ALL", STAR.format(""), "warning"),
        ("warn_rules: ALL, ignored_rules: [noselectstar]", STAR.format(""), None),
        ("rules: ALL", STAR.format(", ignored_rules ALL"), None),
        ("rules: [noselectstar]", STAR.format(", ignored_rules ['TS0700']"), None),
        ("rules: [noselectstar]", "-- lint:\n--   TS0700: allow\nSELECT * FROM raw.orders", "warning"),
        ("rules: []", "-- lint:\n--   noselectstar: deny\nSELECT * FROM raw.orders", "error"),
    ],
)
def test_levels(shop, settings, model, level):
    shop.write({"models/m.sql": model} | linter(settings))
    words = {"mentions": [f"m.sql:3: {level} TS0700"]} if level else {"omits": ["TS0700"]}
    for command in ("lint", "plan --dry-run"):
        shop.run(command, ok=level != "error", **words)
    shop.run("plan --dry-run --skip-linter", omits=["TS0700"])


@pytest.mark.parametrize(
    "files, expected",
    [
        ({"models/m.sql": "-- lint:\n--   TS0400: allow\n--   TS9999: deny\nSELECT 1 AS a"}, ["m.sql:3", "TS9999"]),
        ({"models/m.sql": STAR.format(",\n ignored_rules ['noselectstars']")}, ["m.sql:2", "mean 'noselectstar'"]),
        (linter("\n  rules: [noselectsta]"), ["config.yaml:2", "mean 'noselectstar'"]),
        (linter("rule: ALL"), ["config.yaml:1", "mean 'rules'"]),
        (linter("rules: [noselectstar], warn_rules: [noselectstar]"), ["config.yaml:1", "both"]),
        (linter("rules: ALL") | {"linter/user.py": CUSTOM}, ["linter/user.py:3", "NoMissingOwner"]),
        (linter("warn_rules: [nomissingowner]") | {"linter/user.py": CUSTOM}, ["linter/user.py:3", "NoMissingOwner"]),
    ],
)
def test_wrong_settings_are_named(shop, files, expected):
    shop.write(CLEAN | files)
    for command in ("lint", "plan --dry-run"):
        shop.run(command, ok=False, mentions=expected)


def test_a_python_rule_that_is_ignored_stops_nothing(shop):
    shop.write(CLEAN | linter("rules: ALL, ignored_rules: [nomissingowner]") | {"linter/user.py": CUSTOM})
    shop.run("lint", mentions=["0 error(s)"])


@pytest.mark.parametrize("threshold, warnings", [("0.5", 0), ("0.8", 1), ("@share", 1)])
def test_a_high_null_threshold_names_both_readings(shop, threshold, warnings):
    audit = f"not_null_proportion(column := id, threshold := {threshold})"
    model = f"MODEL (name s.m,\n audits ({audit}));\nSELECT id FROM raw.orders"
    shop.write({"models/m.sql": model, "config.yaml": "variables: {share: 0.8}"})
    readings = ["m.sql:2: warning TS0800", "up to 80% of the rows be NULL", "80% of the rows are not NULL", ":= 0.2"]
    shop.run("lint", mentions=[f"{warnings} warning(s)", *readings * warnings])


def test_an_unknown_owner_is_reported_once(shop):
    owners = {"a": "finanse", "b": "finanse", "c": "finance"}
    shop.write({f"models/{n}.sql": f"MODEL (name s.{n},\n owner {o});\nSELECT 1 AS a" for n, o in owners.items()})
    shop.write({"config.yaml": "users: [{username: finance}]"})
    shop.run("lint", mentions=["models/a.sql:2: warning TS0801", "finanse", "1 warning(s)"])


def test_wrong_settings_do_not_stop_what_is_published(shop):
    shop.write({"models/m.sql": "SELECT id FROM raw.orders"})
    shop.run("plan --auto-apply --execution-time 2024-01-03")
    shop.write(linter("rules: [nope]"))
    shop.sql("UPDATE raw.orders SET id = 2")
    shop.run("run --execution-time 2024-01-04")
    shop.query("SELECT * FROM models.m", [[2]])
