"""Reads all of a project's files and links its models. A file that does not load stops no other."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import PurePosixPath

from msgspec.structs import replace

from airflow_provider_mesh.core.common.errors import Location, MeshError
from airflow_provider_mesh.core.common.graph import cycles, reach, reverse, traverse
from airflow_provider_mesh.core.loaders import files
from airflow_provider_mesh.core.loaders.config.config import Config
from airflow_provider_mesh.core.loaders.project import Project
from airflow_provider_mesh.core.loaders.sqlmesh import drafts
from airflow_provider_mesh.core.loaders.sqlmesh.analysis import analyse
from airflow_provider_mesh.core.loaders.sqlmesh.audit_files import define_audit
from airflow_provider_mesh.core.loaders.sqlmesh.context import LoadContext
from airflow_provider_mesh.core.loaders.sqlmesh.properties import read_pairs
from airflow_provider_mesh.core.loaders.sqlmesh.sql_file import likely_header, read_blocks
from airflow_provider_mesh.core.model.definition import Model
from airflow_provider_mesh.core.sql import names
from airflow_provider_mesh.core.sql.lexer import Fragment, lexer_for

_WRITTEN_NAME = re.compile(r"""(?:\bname[\s:=]+['"]?|\A\s*['"])([\w.]*\."[^"]+"|[\w.]+)""", re.IGNORECASE)
_WRITTEN_OWNER = re.compile(r"""\bowner[\s:=]+(?:['"]([^'"]+)|([^\s,)]+))""", re.IGNORECASE)
_WRITTEN_SCHEMA = re.compile(r"^\s*--\s*schema\s*:\s*(\w+)\s*$", re.IGNORECASE | re.MULTILINE)


def read_project(config: Config) -> Project:
    """Loads the project's models, and lists what is wrong with the files that do not load."""
    root = config.root
    if not (root / "models").is_dir():
        raise MeshError(f"{root} has no models folder. Point at a project, or start one with: mesh init duckdb")
    context = LoadContext(config)
    context.read_macros()
    standalone = _read_audits(context)
    found: dict[str, list[Model]] = defaultdict(list)
    problems: dict[str, MeshError] = {}
    read_in_statements: dict[str, set[str]] = {}
    audit_readers = [(draft.at.path, lambda *_, draft=draft: [draft]) for draft in standalone]
    for path, read in [*_model_files(config), *audit_readers]:
        try:
            with files.blamed(path):
                analysed = [analyse(draft, context) for draft in read(context, path)]
        except MeshError as error:
            name = _guess_name(config, path)
            problems[path if name in problems else name] = _with_likely_cause(error, context)
        else:
            for model, tables in analysed:
                found[model.name].append(model)
                read_in_statements[model.name] = tables
    problems |= {str(error.at and error.at.path): error for error in context.problems}
    unique = _without_duplicates(found, problems)
    linked = _without_cycles(_linked(unique, problems), problems)
    linked = _with_statements_parents(linked, read_in_statements, problems.keys())
    owners = {name: _guess_owner(config, error.at.path) for name, error in problems.items() if error.at}
    return Project(config, context.files, _with_embedded_windows(linked), problems, owners)


def _model_files(config: Config) -> Iterator[tuple[str, Callable[[LoadContext, str], Iterable[Model]]]]:
    for path in files.find(config.root, "models", (".sql", ".py"), config.ignored):
        yield path, drafts.python_drafts if path.endswith(".py") else drafts.sql_drafts
    listed = [name for name in files.EXTERNAL_NAMES if (config.root / name).is_file()]
    for path in listed + files.find(config.root, "external_models", (".yaml", ".yml")):
        yield path, drafts.external_drafts


def _read_audits(context: LoadContext) -> list[Model]:
    """Reads the `audits` folder into the context, and returns a draft for each standalone audit."""
    config, standalone = context.config, []
    lexer = lexer_for(config.dialect)
    for path in files.find(config.root, "audits", (".sql",), config.ignored):
        with context.reading(path):
            for block in read_blocks(Fragment(files.read_text(config.root, path), Location(path)), lexer):
                if block.keyword != "audit":
                    raise block.header.error("an audit begins with its block, as in AUDIT (name my_audit);")
                properties = context.properties(read_pairs(block.header, lexer), block.header.at)
                name, audit = define_audit(block, properties)
                if earlier := context.audits.get(name):
                    raise block.header.error(f"the audit {name} is also defined at {earlier.at}. Rename one.")
                context.audits[name] = audit
                if audit and properties.flag("standalone"):
                    standalone.append(drafts.standalone_draft(context, audit, properties))
    return standalone


def _guess_name(config: Config, path: str) -> str:
    """Returns the name that a broken file's model was meant to have, so that its readers wait for it."""
    if not path.startswith("models/"):
        return path
    try:
        text = _roughly_read(config, path)
        header = likely_header(text)
        if header and (written := _WRITTEN_NAME.search(header)):
            return names.with_schema(names.read_key(written[1], "duckdb", config.connection.catalog))
    except MeshError:
        return path
    if path.endswith(".py") or header is not None:
        return path
    schema = _WRITTEN_SCHEMA.search(text)
    return names.join(schema[1] if schema else drafts.PLAIN_SCHEMA, PurePosixPath(path).stem)


def _guess_owner(config: Config, path: str) -> str:
    """Returns the owner that a broken file seems to name, or ""."""
    with suppress(MeshError):
        if written := _WRITTEN_OWNER.search(likely_header(_roughly_read(config, path)) or ""):
            return written[1] or written[2]
    return ""


def _roughly_read(config: Config, path: str) -> str:
    return files.read_bytes(config.root, path).decode(errors="ignore").replace("\0", "")


def _with_likely_cause(error: MeshError, context: LoadContext) -> MeshError:
    if context.problems and error.message.startswith(("unknown audit", "unknown macro @", "unknown signal")):
        return MeshError(f"{error.message} It may be in a file that does not load: {context.problems[0]}", error.at)
    return error


def _without_duplicates(found: dict[str, list[Model]], problems: dict[str, MeshError]) -> dict[str, Model]:
    models = {}
    for name, (first, *others) in found.items():
        # A table may be declared twice, as create_external_models and a hand-written file both do.
        twins = [other for other in others if not (other.kind.is_external and other.at.path != first.at.path)]
        if twins:
            problems[name] = MeshError(f"the model {name} is also defined at {first.at}. Rename one.", twins[0].at)
        elif name not in problems:
            models[name] = others[-1] if others and first.kind.is_external else first
    return models


def _linked(models: dict[str, Model], problems: dict[str, MeshError]) -> dict[str, Model]:
    """Finds the model behind each name that has no schema, and notices the models that read themselves."""
    known = models.keys() | problems.keys()
    by_table = defaultdict(list)
    for name in sorted(known):
        if "/" not in name and (name not in models or models[name].plain):
            by_table[names.split(name)[2]].append(name)

    def resolve(reader: Model, key: str) -> str:
        _, schema, table = names.split(key)
        if schema:
            return key
        beside = [name for name in by_table[table] if names.split(name)[1] == names.split(reader.name)[1]]
        candidates = beside or ([names.with_schema(key)] if names.with_schema(key) in known else by_table[table])
        if len(candidates) > 1:
            problems[reader.name] = MeshError(
                f"'{key}' could be {' or '.join(candidates)}. Write its schema.", reader.at
            )
        return candidates[0] if candidates else key

    linked = {name: _link(model, lambda key, model=model: resolve(model, key)) for name, model in models.items()}  # type: ignore[misc]
    return {name: model for name, model in linked.items() if name not in problems}


def _link(model: Model, resolve: Callable[[str], str]) -> Model:
    """Returns the model with each name that it reads resolved by `resolve`."""
    mentioned = {*model.parents, *(key for audit in model.audits for key in audit.reads)}
    aliases = {key: meant for key in sorted(mentioned) if (meant := resolve(key)) != key}

    def others(keys: Iterable[str]) -> tuple[str, ...]:
        return tuple(sorted({aliases.get(key, key) for key in keys} - {model.name}))

    reads_itself = any(aliases.get(key, key) == model.name for key in model.parents)
    if reads_itself and not model.kind.stores_rows and not model.kind.is_external:
        return replace(model, parents=(model.name,))
    model = replace(
        model,
        aliases=aliases,
        parents=others(model.parents),
        starred=others(model.starred),
        audits=tuple(replace(audit, reads=others(audit.reads)) for audit in model.audits),
        reads_itself=reads_itself,
        batch_size=model.batch_size or (1 if reads_itself else None),
    )
    return replace(model, forward_only=True, disable_restatement=True) if reads_itself and not model.windowed else model


def _with_statements_parents(
    models: dict[str, Model], read: dict[str, set[str]], broken: Collection[str]
) -> dict[str, Model]:
    """Makes a parent of each model that another's statements read, unless it is downstream: that is read as it is."""
    parents = {name: model.parents for name, model in models.items()}
    for name in models:
        for other in sorted(read[name] - {*parents[name]}):
            is_model = other in broken or (other in models and not models[other].kind.is_external)
            if is_model and name not in reach(parents, [other]):
                parents[name] = tuple(sorted([*parents[name], other]))
    return {name: replace(model, parents=parents[name]) for name, model in models.items()}


def _with_embedded_windows(models: dict[str, Model]) -> dict[str, Model]:
    """Marks the readers of an embedded model that uses time macros, as those take the reader's batch."""
    windowed = {name for name, model in models.items() if model.kind.is_inlined and model.uses_window}
    if not windowed:
        return models
    readers = reverse({name: model.parents for name, model in models.items()})
    reached = traverse(lambda name: readers[name] if models[name].kind.is_inlined else (), windowed)
    return {
        name: replace(model, uses_window=True) if name in reached and not model.windowed else model
        for name, model in models.items()
    }


def _without_cycles(models: dict[str, Model], problems: dict[str, MeshError]) -> dict[str, Model]:
    for cycle in cycles({name: model.parents for name, model in models.items()}):
        message = f"these models read each other in a cycle: {' -> '.join(cycle)}. Remove one of the references."
        problems |= dict.fromkeys(cycle, MeshError(message, models[cycle[0]].at))
    return {name: model for name, model in sorted(models.items()) if name not in problems}
