"""The comment lines with which a plain SELECT file describes itself."""

import difflib
import re
from dataclasses import dataclass, field

from airflow_provider_mesh.core.common.errors import did_you_mean
from airflow_provider_mesh.core.sql.lexer import Fragment

LAST_LINE = 20
_DIRECTIVES = ("name", "schema", "unique_key", "lint")
_COMMENT = re.compile(r"\s*--+\s*(\w+(?:[ -]\w+)?)\s*([:=])\s*(.*?)\s*")
_WITHOUT_COLON = re.compile(r"\s*--\s*(unique_key\b.*|schema\s+\w+\s*|ts\d{4}\s+(allow|deny)\s*)", re.IGNORECASE)
_MISPLACED_KEY = re.compile(r"(?:^|--|/?\*)\s*unique_key\s*:(?![:=])", re.IGNORECASE)
_OTHER_WORDS = ("primary_key", "primary key", "unique_keys", "merge_key")


@dataclass
class Directives:
    """A file's directives by name, and the lint levels that it sets by rule."""

    values: dict[str, Fragment] = field(default_factory=dict)
    lint: dict[str, Fragment] = field(default_factory=dict)


def read_directives(file: Fragment) -> Directives:
    """Reads a file's directives. One that is misspelt or misplaced is an error."""
    found = Directives()
    for number, text in enumerate(file.text.split("\n")):
        line = Fragment(text, file.at.below(number))
        if not text.lstrip().startswith("--"):
            if _MISPLACED_KEY.search(text):
                raise line.error("a directive needs a line of its own, as in '-- unique_key: id'.")
            continue
        if comment := _COMMENT.fullmatch(text):
            _read_line(found, comment[1].lower(), comment[2], Fragment(comment[3], line.at))
        elif _WITHOUT_COLON.fullmatch(text):
            raise line.error("this directive needs a colon after its name, as in '-- unique_key: id'.")
    return found


def _read_line(found: Directives, key: str, separator: str, value: Fragment) -> None:
    is_rule = re.fullmatch(r"ts\d+", key) or ("lint" in found.values and value.text.lower() in ("allow", "deny"))
    if not is_rule and key not in _DIRECTIVES:
        if near := _near_miss(key):
            raise value.error(f"unknown directive '{key}'. Did you mean '{near}'?")
        return
    if separator != ":":
        if key == "name":
            return
        raise value.error(f"write this directive with a colon: -- {key}: {value.text}")
    if value.at.line > LAST_LINE:
        raise value.error(f"the directive '{key}' is below line {LAST_LINE}, where none is read. Move it up.")
    settings = found.lint if is_rule else found.values
    if key in settings:
        raise value.error(f"'{key}' is set twice; first on line {settings[key].at.line}. Keep one.")
    if problem := (_rule_problem(found, key, value.text) if is_rule else _value_problem(key, value.text)):
        raise value.error(problem)
    settings[key] = value


def _near_miss(key: str) -> str | None:
    if key in _OTHER_WORDS:
        return "unique_key"
    scrambled = [name for name in _DIRECTIVES if sorted(name) == sorted(key) and name[0] == key[0]]
    return next(iter(scrambled + difflib.get_close_matches(key, _DIRECTIVES, cutoff=0.8)), None)


def _rule_problem(found: Directives, key: str, value: str) -> str:
    if "lint" not in found.values:
        return f"'{key.upper()}' needs a line '-- lint:' above it."
    if value.lower() not in ("allow", "deny"):
        return f"{key.upper()} cannot be '{value}'. {did_you_mean(value, ('allow', 'deny'))}"
    return ""


def _value_problem(key: str, value: str) -> str:
    if key == "lint":
        return "put each rule on a line of its own below '-- lint:', as in '--   TS0400: allow'." if value else ""
    if not value:
        return f"the directive '{key}' has no value."
    if key == "schema" and not re.fullmatch(r'\w+|"[^"]+"', value):
        return f"'{value}' is not a schema's name. Use letters, digits and underscores."
    if key == "unique_key" and not re.fullmatch(r'[\[(]?\s*(\w+|"[^"]+")(\s*,\s*(\w+|"[^"]+"))*\s*[\])]?', value):
        return f"'{value}' is not a list of columns. Write: -- unique_key: id, region"
    return ""
