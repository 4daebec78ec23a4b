"""A project's Python files, imported from their stored text and kept apart from the rest of the process."""

import ast
import builtins
import importlib
import importlib.abc
import importlib.util
import inspect
import re
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property, wraps
from importlib.machinery import ModuleSpec
from pathlib import Path, PurePosixPath
from types import ModuleType
from typing import Any

from airflow_provider_mesh.core.common import secrets
from airflow_provider_mesh.core.common.errors import Location, MeshError, PythonError
from airflow_provider_mesh.core.render.python.environment import EVERY_VARIABLE, watch_environment
from airflow_provider_mesh.core.render.python.registry import Declaration, Registry
from airflow_provider_mesh.core.render.python.sqlmesh_shim import SqlMeshShim
from airflow_provider_mesh.core.render.python.turns import Turns

_loaded: dict[tuple[Path, tuple[tuple[str, str], ...]], "Code"] = {}
_turns = Turns["Code"]()


def waiting_for_warehouse() -> AbstractContextManager[None]:
    """Lets other threads run project Python inside the block, as this one may be waiting for their transaction."""
    return _turns.taking(_turns.code, "waiting")


def code_for(root: Path, files: Mapping[str, str], read: Callable[[str], bytes]) -> "Code":
    """Returns the `Code` for these files, given as each path's digest. The same files are imported only once."""
    key = root, tuple(sorted(files.items()))
    if key not in _loaded:
        _loaded.setdefault(key, Code(root, {path: read(name).decode("utf-8-sig") for path, name in files.items()}))
    return _loaded[key]


def module_name(path: str) -> str:
    """Returns the name under which a project's file is imported."""
    return ".".join(PurePosixPath(path).with_suffix("").parts).removesuffix(".__init__")


class Code(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """A set of a project's Python files: imports them, finds what they declare, and reads their source."""

    def __init__(self, root: Path, sources: Mapping[str, str]) -> None:
        self.root, self.sources = root, sources
        self.registry = Registry()
        self.variables_read: set[str] = set()
        """The environment variables that the code has looked up, set or not."""
        self._paths = {module_name(path): path for path in sources}
        self._files = {str(root / path): path for path in sources}
        self._tops = {"sqlmesh", *(name.partition(".")[0] for name in self._paths)}
        self._packages = {
            ".".join(parts[:length])
            for parts in (PurePosixPath(path).parts for path in sources)
            for length in range(1, len(parts))
        }
        self._modules: dict[str, ModuleType] = {}
        self._imported: set[str] = set()

    def macro(self, name: str) -> Callable[..., Any] | None:
        """Returns the Python macro of this name, or None."""
        return self._find(self.registry.macros, "macros/", name)

    def macro_names(self) -> set[str]:
        """Returns the names of all Python macros."""
        self._import_folder("macros/")
        return set(self.registry.macros)

    def signal(self, name: str) -> Callable[..., Any] | None:
        """Returns the signal of this name, or None."""
        return self._find(self.registry.signals, "signals/", name)

    def load(self, path: str) -> ModuleType:
        """Imports one of the files."""
        with self.running(), _turns.taking(self, "importing"):
            return importlib.import_module(module_name(path))

    def declarations(self, path: str) -> list[Declaration]:
        """Returns a file's models, in the order in which it declares them."""
        self.load(path)
        return [declaration for declaration in self.registry.models if declaration.module == module_name(path)]

    @contextmanager
    def running(self) -> Iterator[None]:
        """Lets the project's Python run inside the block, and turns what it raises into a `MeshError` with its line."""
        if _turns.code is self:
            yield
            return
        watch_environment(_note_read)
        try:
            with self._noticing_secrets(), _turns.taking(self, "running"):
                yield
        except BaseException as error:
            # By name, as importing asyncio would slow every command.
            if not (isinstance(error, Exception | SystemExit) or type(error).__name__ == "CancelledError"):
                raise
            raise self._located(error) from error

    @contextmanager
    def importable(self) -> Iterator[None]:
        """Serves imports of `sqlmesh` and of the project's files inside the block."""
        finders: list[Any] = [self, SqlMeshShim(self.registry)]
        others = _take_modules(self._tops)
        sys.modules.update(self._modules)
        # A new list, as another thread may be going through the old one.
        sys.meta_path = [*finders, *sys.meta_path]
        try:
            yield
        finally:
            sys.meta_path = [finder for finder in sys.meta_path if finder not in finders]
            self._modules = _take_modules(self._tops)
            sys.modules.update(others)

    @cached_property
    def constants(self) -> frozenset[str]:
        """Returns the strings in the source that could name an environment variable."""
        return frozenset(re.findall(r"""(?<=["'])\w+(?=["'])""", " ".join(self.sources.values())))

    def normalized_source(self, functions: Iterable[str]) -> list[str]:
        """Returns the code that the functions may reach, without layout, comments and docstrings."""
        return sorted({ast.dump(statement) for statement in self.reachable(functions)})

    def definition_of(self, function: Callable[..., Any]) -> ast.AST:
        """Returns the body of this very function, even if others share its name. It is empty for a library's."""
        source = self.sources.get(self._paths.get(function.__module__, ""), "")
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.FunctionDef):
                first_line = min([node.lineno, *(decorator.lineno for decorator in node.decorator_list)])
                if first_line == function.__code__.co_firstlineno:
                    return ast.Module(node.body, [])
        return ast.Module([], [])

    def with_helpers(self, function: Callable[..., Any]) -> list[ast.AST]:
        """Returns the body of a function, and the top-level statements that define what it names."""
        function = inspect.unwrap(function)
        body = self.definition_of(function)
        attributes = {node.attr for node in ast.walk(body) if isinstance(node, ast.Attribute)}
        named = {*_words(body)} - {*function.__code__.co_varnames} | attributes
        # Models' functions are often named `execute`, and `engine_adapter.execute` does not refer to one.
        others = {declaration.function.__name__ for declaration in self.registry.models} & attributes
        enclosed = [value for value in inspect.getclosurevars(function).nonlocals.values() if inspect.isfunction(value)]
        return [body, *self.reachable(named - others - {function.__name__}), *map(self.definition_of, enclosed)]

    def reachable(self, functions: Iterable[str], *, functions_only: bool = False) -> list[ast.stmt]:
        """Returns the top-level statements that define these names, and all that those name in turn."""
        found: dict[str, list[ast.stmt]] = {}
        waiting = list(functions)
        while waiting:
            if (name := waiting.pop()) not in found:
                statements = self._definitions.get(name, [])
                found[name] = [node for node in statements if not functions_only or getattr(node, "name", "") == name]
                waiting += [word for statement in found[name] for word in _words(statement)]
        return [statement for statements in found.values() for statement in statements]

    def find_spec(self, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if fullname not in self._paths and fullname not in self._packages:
            return None
        return importlib.util.spec_from_loader(fullname, self, is_package=fullname in self._packages)

    def exec_module(self, module: ModuleType) -> None:
        if path := self._paths.get(module.__name__):
            module.__file__ = str(self.root / path)
            vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._import}
            exec(compile(self.sources[path], module.__file__, "exec", dont_inherit=True), vars(module))

    def note_read(self, name: str, value: str | None) -> None:
        """Records that the code has looked up an environment variable, which may hold a secret."""
        # Libraries copy the environment for all sorts of reasons.
        if name != EVERY_VARIABLE or _reading_file() in self._files:
            self.variables_read.add(name)
        if value:
            secrets.notice(name, value)

    @contextmanager
    def _noticing_secrets(self) -> Iterator[None]:
        """Covers what is read unseen: by a subprocess or from a copy, and perhaps after the code has set it."""
        secrets.notice_environment(self.constants)
        try:
            yield
        finally:
            secrets.notice_environment(self.constants)

    def _import(self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        """Stands in for `__import__`, as a thread of this code may import while another code has the turn."""
        is_own = level > 0 or name.partition(".")[0] in self._tops
        with _turns.taking(self, "importing") if is_own else nullcontext():
            return builtins.__import__(name, globals, locals, fromlist, level)

    def _import_folder(self, folder: str) -> None:
        for path in self.sources:
            if path.startswith(folder) and path not in self._imported:
                self.load(path)
                self._imported.add(path)

    def _find(self, registered: Mapping[str, Callable[..., Any]], folder: str, name: str) -> Callable[..., Any] | None:
        self._import_folder(folder)
        if not (function := registered.get(name.lower())):
            return None

        @wraps(function)
        def call(*arguments: Any, **keywords: Any) -> Any:
            with self.running():
                return function(*arguments, **keywords)

        return call

    def _located(self, error: BaseException) -> MeshError:
        places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
        if isinstance(error, SyntaxError):
            places.append((error.filename or "", error.lineno))
        paths = self._files
        at = next((Location(paths[file], line or 1) for file, line in reversed(places) if file in paths), None)
        if isinstance(error, MeshError):
            return MeshError(error.message, error.at or at, error.diagnosis)
        return PythonError(f"{type(error).__name__}: {error}".removesuffix(": "), at)

    @cached_property
    def _definitions(self) -> dict[str, list[ast.stmt]]:
        """Returns the top-level statements of all files, by each name that they define or change."""
        definitions: dict[str, list[ast.stmt]] = {}
        for source in self.sources.values():
            for statement in ast.parse(source).body:
                if isinstance(statement, ast.FunctionDef | ast.ClassDef):
                    if ast.get_docstring(statement) is not None:
                        del statement.body[0]
                    statement.decorator_list = [node for node in statement.decorator_list if not _registers(node)]
                    defined = [statement.name]
                elif isinstance(statement, ast.Import | ast.ImportFrom):
                    defined = [alias.asname for alias in statement.names if alias.asname]
                else:
                    defined = [node.id for node in ast.walk(statement) if isinstance(node, ast.Name)]
                # A loop or a factory defines its models further in.
                inner = [node for node in ast.walk(statement) if isinstance(node, ast.FunctionDef)]
                for name in {*defined, *(node.name for node in inner if any(map(_registers, node.decorator_list)))}:
                    definitions.setdefault(name, []).append(statement)
        return definitions


def _note_read(name: str, value: str | None) -> None:
    for code in _turns.served():
        code.note_read(name, value)


def _reading_file() -> str | None:
    """Returns the file of the function that is reading `os.environ`."""
    passed = (__name__, watch_environment.__module__, "os", "collections.abc", "_collections_abc")
    frames = (frame for frame, _ in traceback.walk_stack(inspect.currentframe()))
    return next((frame.f_code.co_filename for frame in frames if frame.f_globals.get("__name__") not in passed), None)


def _registers(decorator: ast.expr) -> bool:
    return bool({"model", "macro"} & set(_words(decorator.func if isinstance(decorator, ast.Call) else decorator)))


def _words(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        match node:
            case ast.Name(id=word) | ast.Attribute(attr=word) | ast.alias(name=word) | ast.FunctionDef(name=word):
                yield word


def _take_modules(tops: set[str]) -> dict[str, ModuleType]:
    return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in tops}
