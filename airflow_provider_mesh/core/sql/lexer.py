"""Finds strings, comments and brackets in SQL that still holds macros.

sqlglot cannot do this step: each of its dialects reads `@` in another way.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cache

from msgspec import Struct
from sqlglot import Dialect
from sqlglot.dialects import DIALECT_MODULE_NAMES

from airflow_provider_mesh.core.common.errors import Location, MeshError, did_you_mean

MAX_NESTING = 200
MAX_LENGTH = 10_000_000
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


class Fragment(Struct, frozen=True, omit_defaults=True):
    """A piece of a file, and where it begins."""

    text: str
    at: Location
    jinja: bool = False

    def place(self, offset: int) -> Location:
        """Returns the location of the character at this offset."""
        return self.at.below(self.text.count("\n", 0, offset))

    def part(self, start: int, end: int | None = None) -> "Fragment":
        """Returns a slice, without the white space around it."""
        text = self.text[start:end]
        return Fragment(text.strip(), self.place(start + len(text) - len(text.lstrip())))

    def error(self, message: str) -> MeshError:
        """Returns an error at the fragment's first line."""
        return MeshError(message, self.at)


class Lexer:
    """Splits text into tokens by one dialect's rules for strings, quotes and comments."""

    def __init__(self, dialect: str) -> None:
        tokenizer = Dialect.get_or_raise(dialect).tokenizer_class
        self.dialect = dialect
        escaped = r"'(?:[^'\\]++|\\.|'')*+'"
        string = escaped if "\\" in tokenizer.STRING_ESCAPES else rf"(?<=\b[eE]){escaped}|'(?:[^']++|'')*+'"
        quoted = r'"(?:[^"\\]|\\.)*+"' if '"' in tokenizer.QUOTES else r'"(?:[^"]|"")*+"'
        line_starts = "|".join(re.escape(start) for start in tokenizer.COMMENTS if isinstance(start, str))
        self._token = re.compile(
            rf"(?P<comment>(?:{line_starts})[^\n]*|/\*.*?\*/)"
            rf"|(?P<string>{string}|\$(?P<tag>[A-Za-z_]*)\$.*?\$(?P=tag)\$)"
            rf"|(?P<quoted>{quoted}|`[^`]*`)"
            r"|(?P<word>(?:\w|@\{\w+\}|@@?(?=\w))++)"
            r"|(?P<unclosed>['\"]|/\*)"
            r"|(?P<mark>:=|=>|->>?|[<>!=]=|\S)",
            re.DOTALL,
        )

    def tokens(self, fragment: Fragment, start: int = 0) -> Iterator[re.Match[str]]:
        """Yields the tokens from an offset on, without comments. A quote that is never closed is an error."""
        for token in self._token.finditer(fragment.text, start):
            if token.lastgroup == "unclosed":
                raise MeshError(f"syntax error: this {token[0]} is never closed.", fragment.place(token.start()))
            if token.lastgroup != "comment":
                yield token

    def without_comments(self, fragment: Fragment) -> Fragment:
        """Returns the fragment without its comments. The rest stays on its lines."""
        text = self._token.sub(
            lambda token: " " + "\n" * token[0].count("\n") if token["comment"] else token[0], fragment.text
        )
        return Fragment(text, fragment.at).part(0)

    def without_strings(self, text: str, *, unless_after: str) -> str:
        """Returns the text without comments, and without the strings that do not directly follow the pattern."""
        kept = {lead.end() for lead in re.finditer(rf"(?:{unless_after})(?=')", text, re.IGNORECASE)}
        return self._token.sub(
            lambda token: " " if token["comment"] or (token["string"] and token.start() not in kept) else token[0], text
        )

    def comments(self, text: str) -> list[str]:
        """Returns the text of each comment."""
        return [token[0].strip("-/*# \n") for token in self._token.finditer(text) if token["comment"]]

    def normalize(self, text: str) -> str:
        """Returns the text without layout, comments and the case of words."""
        tokens = (token for token in self._token.finditer(text) if not token["comment"])
        return " ".join(token[0].lower() if token["word"] else token[0] for token in tokens)

    def outermost(self, fragment: Fragment, start: int = 0) -> Iterator[re.Match[str]]:
        """Yields the tokens outside brackets, and the outer brackets. It stops at a closing one that was not opened."""
        opened: list[re.Match[str]] = []
        for token in self.tokens(fragment, start):
            if token[0] in _CLOSERS:
                opened.append(token)
                if len(opened) > MAX_NESTING:
                    raise MeshError(f"brackets are nested more than {MAX_NESTING} deep.", fragment.place(token.start()))
                if len(opened) > 1:
                    continue
            elif token[0] in _CLOSERS.values():
                if not opened:
                    yield token
                    return
                if _CLOSERS[opened[-1][0]] != token[0]:
                    break
                opened.pop()
                if opened:
                    continue
            elif opened:
                continue
            yield token
        if opened:
            raise MeshError(f"syntax error: this {opened[-1][0]} is never closed.", fragment.place(opened[-1].start()))

    def closing(self, fragment: Fragment, opening: int) -> int:
        """Returns the offset of the bracket that closes the one at `opening`."""
        tokens = self.outermost(fragment, opening)
        next(tokens)
        return next(tokens).start()

    def split(self, fragment: Fragment, separator: str = ",") -> list[Fragment]:
        """Returns the pieces between the separators that are outside brackets, without the empty ones."""
        pieces, start, at, inside = [], 0, fragment.at, False
        for token in self.outermost(fragment):
            if token[0] in _CLOSERS.values() and not inside:
                raise MeshError(f"syntax error: this {token[0]} closes nothing.", fragment.place(token.start()))
            inside = token[0] in _CLOSERS
            if token[0] == separator:
                pieces.append(Fragment(fragment.text[start : token.start()], at))
                start, at = token.end(), at.below(pieces[-1].text.count("\n"))
        pieces.append(Fragment(fragment.text[start:], at))
        return [piece.part(0) for piece in pieces if piece.text.strip()]

    def inside(self, fragment: Fragment) -> Fragment | None:
        """Returns what stands between the brackets, or None unless one pair encloses the whole."""
        array = re.match(r"(?:array\s*)?[\[(]", fragment.text, re.IGNORECASE)
        if array and self.closing(fragment, array.end() - 1) == len(fragment.text) - 1:
            return fragment.part(array.end(), -1)
        return None

    def items(self, fragment: Fragment) -> list[Fragment]:
        """Returns the members of `(a, b)`, `[a, b]` or a lone `a`."""
        return self.split(self.inside(fragment) or fragment)

    def call(self, fragment: Fragment) -> tuple[str, Fragment]:
        """Returns the name and the arguments of `name(arguments)` or a lone `name`."""
        name = re.match(r"""['"`]?([\w.]+)['"`]?\s*""", fragment.text)
        rest = fragment.part(name.end()) if name else fragment
        if not name or (arguments := self.inside(rest) if rest.text else rest) is None:
            raise fragment.error(
                f"expected name or name(arguments), but found '{fragment.text[:60]}'. Is a comma missing?"
            )
        return name[1], arguments


@cache
def lexer_for(dialect: str) -> Lexer:
    """Returns a dialect's lexer. An unknown dialect is an error."""
    try:
        return Lexer(dialect)
    except ValueError:
        raise MeshError(f"unknown dialect '{dialect}'. {did_you_mean(dialect, DIALECT_MODULE_NAMES)}") from None


def unquote(text: str) -> str:
    """Returns the content of one quoted string or name, and any other text as it is.

    >>> unquote("'it''s'"), unquote("'a' || 'b'")
    ("it's", "'a' || 'b'")
    """
    if quoted := re.fullmatch(r"""(['"`])((?:(?!\1).|\1\1)*)\1""", text, re.DOTALL):
        return quoted[2].replace(quoted[1] * 2, quoted[1])
    return text


_STATEMENT = re.compile(r"(?:insert|update|delete|merge|create|alter|drop|grant|revoke|copy|set|comment)\s", re.I)


def if_branches(arguments: Sequence[Fragment]) -> tuple[Fragment, ...]:
    """Returns the branches of an `@IF`, from the arguments after its condition. A statement keeps its commas."""
    if arguments and _STATEMENT.match(arguments[0].text):
        return (Fragment(", ".join(argument.text for argument in arguments), arguments[0].at),)
    return tuple(arguments)
