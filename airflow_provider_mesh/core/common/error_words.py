"""Takes the values of rows out of the text of a database's error, or of Python's.

A value may stand anywhere, so the text is not searched for values. What is known to be none is kept: the words that
errors are made of, and those of the SQL or the code that failed.
"""

import builtins
import re
import traceback
from collections.abc import Collection
from types import FrameType

HIDDEN = "[hidden]"

_WORDS = frozenset(
    re.findall(
        r"\w+",
        """
        a about absolute according addition after all allow allowed already also an and any are argument arguments
        array as at attribute auto bad balanced base be because been before behavior being between bigint binary bit
        blob bool boolean bounds but by byte bytes call callable can candidate cannot cast casting change changed
        character characters check client closed code codec column columns commit compare comply concatenate
        configuration conflict conflicts connect connection constraint contain contains context conversion convert
        converted converting copy correct correctly could csv data database date datetime day decimal decode default
        defined delimiter denied depth derived destination detail detected dict did different digit dimension directory
        disable divide division divisions do document does domain double duplicate duplicated e each either element
        empty enable encode encoding end enough enum equal error errors escape evaluation exceeded exceeds exception
        exclusion exist existing exists expected expecting expression extension extra extract fail failed failing false
        few field file fit fixes float floating for foreign format found from function g given got greater has have
        hint host hour hugeint if ignore implemented in index infinity information input insert instances int integer
        interval into invalid is it iterable its json key keys large least length less limit line list literal
        logarithm long malformed manually many map match math maximum may memory merge minute mismatch missing mode
        modulo month more most multiple multiplication must name nan negative new no non none not null nullstr number
        numeric object occurred of offset on one only open operand operation option or original out outside overflow
        padding parameter parameters parentheses parse parser pattern peer permission point position possible precision
        present previous primary provided python query quote random range read reading real recognized recursion
        referenced refused regular relation replace requires reset result return returned returning revert root round
        row rows running s same scalar scale second select sequence server set setting settings shape should single
        size skip small smallint solution source specified specifier square standard start statement status still str
        strict string struct subqueries subquery subscriptable subtraction such supported syntax t table take target
        terminated text than that the there this time timed timeout timestamp timezone tinyint to token too transaction
        true try tuple type types unable unexpected unhashable unicode unique unit unknown unpack unreachable
        unrecognized unsupported unterminated update url use used using uuid valid value values varchar varying
        violates violation was were when where whether which while with within without would year you zero zone zones
        """,
    )
)
_TYPES = {*dir(builtins), "NoneType", "date", "datetime", "Decimal", "Timestamp", "DataFrame", "Series"}
_PARTS = re.compile(
    r"""
      (?P<name>
          \b(?:column|relation|table|constraint|index)\ "[^"\n]*"
        | \b(?:source\ column|constraint\ failed:|not\ allowed\ for\ NOT\ NULL\ column:)\ [\w.]+
        | \bKey\ \([^\n]*?\)=
        | \b(?:on\ Line:|Columns:|Found:|Errno|base)\ \d+\b
        | \bexpected\ format\ is\ \([^\n]*\)
        | '?\b(?:U?INT(?:8|16|32|64|128)|(?i:decimal|numeric|varchar|varying|char|timestamp)\(\d+(?:,\ ?\d+)?\))(?!\w)'?
        | (?<=\ to\ )'[A-Z]{3,9}'(?=\n|$)
        | \[hidden\] | \*\*\*
      )
    | (?P<row>(?<=\)=)\(.*\) | (?<=row\ contains\ )\(.*\) | (?<=Original\ Line:\ )[^\n]+)
    | (?<!\w)b?(?P<quote>['"])(?P<quoted>.*?)(?P=quote)(?!\w)
    | (?P<word>\w(?:[^\s()\[\]=]*\w)?)
    """,
    re.VERBOSE | re.DOTALL,
)
_HIDDEN_IN_A_ROW = re.compile(r"\[hidden\](?:[^\w\n]{0,3}\[hidden\])+")

_DRIVERS = ("duckdb", "_duckdb", "psycopg", "trino")
_DATA_ERRORS = {"DataError", "IntegrityError", "InvalidInputException"}
_TRINO_DATA_ERROR = re.compile(r"_ARGUMENT|OUT_OF_RANGE|GENERIC_|CONSTRAINT_|JSON_|BAD_DATA|PARTITION_VALUE")
_DUCKDB_DATA_ERROR = re.compile(r"Unknown TimeZone|duplicate key|constraint violat", re.I)
_WRONG_CALL = re.compile(r"[\w.<>]+\(\) (missing|got|takes) ")


def is_about_data(error: BaseException) -> bool:
    """Tells whether this is a database's error about the rows, and not about the SQL or the connection."""
    return bool(
        _DATA_ERRORS & {kind.__name__ for kind in type(error).__mro__}
        or getattr(getattr(error, "diag", None), "source_function", None) in ("exec_stmt_raise", "exec_stmt_assert")
        or str(getattr(error, "sqlstate", "")).startswith(("38", "39"))  # From a function in another language.
        or _TRINO_DATA_ERROR.search(str(getattr(error, "error_name", "")))
        or (_is_from_driver(error) and _DUCKDB_DATA_ERROR.search(str(error)))
    )


def may_quote_rows(error: BaseException) -> bool:
    """Tells whether an exception's text may hold values. Those about code, SQL, a signal or Airflow itself do not."""
    if _is_from_driver(error):
        return is_about_data(error)
    if isinstance(error, SyntaxError):
        # Text that `eval` or `ast.literal_eval` was given has a made-up file name, such as `<unknown>`.
        return (error.filename or "<").startswith("<")
    if isinstance(error, ImportError | NameError | AttributeError):
        return False
    if isinstance(error, TypeError) and _WRONG_CALL.match(str(error)):
        return False
    is_airflows = type(error).__module__.startswith("airflow.") and all(
        _module_of(frame).startswith("airflow.") for frame in _frames(error)[-1:]
    )
    return isinstance(error, Exception | SystemExit) and not is_airflows


def without_values(text: str, error: BaseException) -> str:
    """Returns text that describes `error` with `HIDDEN` in place of all that may be a value, and with as many lines.

    >>> without_values("Could not convert string 'ann' to INT32", ValueError())
    'Could not convert string [hidden] to INT32'
    """
    written = _written_in_code(error)
    own = [type(error).__name__, getattr(error, "strerror", None) or "", *written, *_statements(error)]
    words = _WORDS | set(re.findall(r"\b[^\W\d]\w*", " ".join(own).lower()))

    def kept(part: re.Match[str]) -> str:
        if part["word"]:
            pieces = re.findall(r"\w+", part[0].lower())
            is_known = all(piece in words or words.issuperset(piece.split("_")) for piece in pieces)
        else:
            is_known = bool(part["name"]) or part["quoted"] in written or part["quoted"] in _TYPES
        return part[0] if is_known else "\n".join([HIDDEN] * (part[0].count("\n") + 1))

    return _HIDDEN_IN_A_ROW.sub(HIDDEN, _PARTS.sub(kept, text))


def _written_in_code(error: BaseException) -> Collection[str]:
    """Returns the strings and names in the functions that the exception passed through."""
    codes = [frame.f_code for frame in _frames(error)]
    constants = [constant for code in codes for constant in (*code.co_consts, *code.co_names)]
    nested = [item for constant in constants if isinstance(constant, tuple) for item in constant]
    return {constant for constant in (*constants, *nested) if isinstance(constant, str)}


def _statements(error: BaseException) -> list[str]:
    """Returns the SQL that a warehouse's adapter was called with. Drivers do not put it on their errors."""
    adapters = [frame for frame in _frames(error) if ".core.warehouse." in _module_of(frame)]
    given = [frame.f_locals.get(name) for frame in adapters for name in _parameters(frame)]
    return [value for value in given if isinstance(value, str)]


def _parameters(frame: FrameType) -> tuple[str, ...]:
    return frame.f_code.co_varnames[: frame.f_code.co_argcount]


def _frames(error: BaseException) -> list[FrameType]:
    return [frame for frame, _ in traceback.walk_tb(error.__traceback__)]


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _is_from_driver(error: BaseException) -> bool:
    return type(error).__module__.partition(".")[0] in _DRIVERS
