"""`mesh table_diff`."""

from typing import TYPE_CHECKING, Annotated

import typer

from airflow_provider_mesh.cli.options import config_of
from airflow_provider_mesh.cli.output import say, show_table
from airflow_provider_mesh.core.common.environments import read_environment
from airflow_provider_mesh.core.common.errors import MeshError

if TYPE_CHECKING:
    from airflow_provider_mesh.core import api


def table_diff(
    context: typer.Context,
    pair: Annotated[str, typer.Argument(metavar="SOURCE:TARGET", help="Two environments, or two tables.")],
    model: Annotated[str | None, typer.Argument(help="By default every model.", show_default=False)] = None,
    select_model: Annotated[list[str] | None, typer.Option("--select-model", "-m", help="Compare these.")] = None,
    on: Annotated[list[str] | None, typer.Option("--on", "-o", help="The key. By default the grain.")] = None,
    skip_columns: Annotated[list[str] | None, typer.Option("--skip-columns", "-s", help="Leave these out.")] = None,
    where: Annotated[str, typer.Option(help="Compare only the rows that meet this condition.")] = "",
    show_sample: Annotated[bool, typer.Option("--show-sample", help="Show rows that differ.")] = False,
    limit: Annotated[int, typer.Option(min=1, help="The most rows in each sample.")] = 20,
    decimals: Annotated[int, typer.Option("--decimals", "-d", min=0, max=15, help="Round floats to these.")] = 3,
) -> None:
    """Compare columns, row counts and values."""
    from airflow_provider_mesh.core import api

    source, _, target = pair.partition(":")
    if not source or not target:
        raise MeshError(f"'{pair}' does not name two sides. Write prod:dev, or schema.old:schema.new.")
    selectors = [*filter(None, [model]), *(select_model or ())]
    options = api.DiffOptions(
        key=tuple(on or ()),
        skip_columns=tuple(skip_columns or ()),
        where=where,
        decimals=decimals,
        sample_rows=limit if show_sample else 0,
    )
    with api.open_session(config_of(context), read_only=True) as session:
        if not selectors and ("." in pair or (on and not session.state.environment(source.lower()).revision)):
            diffs = [api.diff_tables(session, source, target, options)]
        else:
            source, target = read_environment(source), read_environment(target)
            diffs = list(api.diff_environments(session, source, target, selectors or ["*"], options))
    for diff in diffs:
        _show(diff, source, target)


def _show(diff: "api.TableDiff", source: str, target: str) -> None:
    say(diff.subject + (f": {diff.note}." if diff.note else ""), "heading")
    if not diff.columns:
        return
    for name, kind in diff.columns.added.items():
        say(f"  + {name} {kind}", "added")
    for name in diff.columns.dropped:
        say(f"  - {name}", "removed")
    for name, (old, new) in diff.columns.retyped.items():
        say(f"  ~ {name} {old} -> {new}", "warning")
    say(f"  rows: {diff.source_rows:,} in {source}, {diff.target_rows:,} in {target}")
    differing = f", {diff.paired - diff.identical:,} differ by ({', '.join(diff.key)})" if diff.key else ""
    alone = f"{diff.source_rows - diff.paired:,} only in {source}, {diff.target_rows - diff.paired:,} only in {target}"
    say(f"  {diff.identical:,} identical{differing}, {alone}")
    for name, agreeing in diff.matches.items() if diff.paired else ():
        # Rounded down, so that 100% means every row.
        say(f"  {name}: {1000 * agreeing // diff.paired / 10:g}% match", "warning" if agreeing < diff.paired else "")
    for sample in diff.samples:
        say(f"\n{sample.title}:")
        show_table(sample.header, sample.rows)
    say("")
