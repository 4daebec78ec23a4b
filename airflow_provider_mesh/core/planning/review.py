"""Finds, before anything is built, the changes that cannot work or may not be made."""

from dataclasses import dataclass, field

from airflow_provider_mesh.core import names
from airflow_provider_mesh.core.catalog import Catalog
from airflow_provider_mesh.core.kinds import Unmanaged
from airflow_provider_mesh.core.planning.columns import Alteration
from airflow_provider_mesh.core.planning.shapes import Shapes
from airflow_provider_mesh.core.project.loader import Project
from airflow_provider_mesh.core.state.records import Run


@dataclass
class Review:
    refused: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    altered: set[str] = field(default_factory=set)
    """The tables that are kept, and whose columns change."""


def review(catalog: Catalog, run: Run, project: Project | None) -> Review:
    found = Review()
    base = catalog.state.lineup(run.base) or catalog.state.published(names.PROD)
    changed = [
        name for name, binding in catalog.lineup.items() if name not in base or base[name].stamp != binding.stamp
    ]
    shapes = Shapes(catalog, run.now).bind(changed)
    found.refused = {name: str(error) for name, error in shapes.errors.items()}
    for name in changed:
        if refusal := _review_table(catalog, run, name, shapes, found):
            found.refused[name] = f"{catalog.model(name).at}: {refusal}"
    for name in catalog.lineup:
        model = catalog.model(name)
        for parent in model.parents:
            if (
                parent in base
                and parent not in catalog.lineup
                and catalog.state.model(base[parent].definition).kind.name != "EXTERNAL"
            ):
                found.refused[name] = (
                    f"{model.at}: {name} reads {parent}, which this plan removes. Restore it, or edit the reader."
                )
    found.refused |= _name_conflicts(catalog, run)
    if project:
        found.refused |= {name: str(error) for name, error in project.problems.items()}
        found.notes += _notes(catalog, run, project)
    return found


def views_of(catalog: Catalog, *, include_unmodified: bool) -> list[str]:
    """The models that have a view in the catalog's environment."""
    prod = catalog.state.published(names.PROD)
    shows_all = include_unmodified or catalog.environment == names.PROD
    shown = [name for name, binding in catalog.lineup.items() if shows_all or binding != prod.get(name)]
    return sorted(name for name in shown if catalog.model(name).kind.has_relation)


def taken_names(catalog: Catalog, views: list[str]) -> dict[str, str]:
    """TABLE or VIEW, for each of these models whose view's name belongs to something that we did not create."""
    ours = set(catalog.state.environment(catalog.environment).views)
    keys = {name: names.published(name, catalog.environment) for name in views if name not in ours}
    schemas = {names.split(key)[:2]: key for key in keys.values()}
    existing = {key: kind for beside in schemas.values() for key, kind in catalog.warehouse.relations(beside).items()}
    return {name: existing[key] for name, key in keys.items() if key in existing}


def _review_table(catalog: Catalog, run: Run, name: str, shapes: Shapes, found: Review) -> str:
    model, version, state = catalog.model(name), catalog.version(name), catalog.state
    if isinstance(model.kind, Unmanaged) and not catalog.warehouse.commits_with_state(name):
        return "an append-only model must be in the default catalog, where its rows commit with the record of them."
    if not (live := state.published(names.PROD).get(name)) or not state.ledger(name, live.version).created:
        return ""
    old = state.model(live.definition)
    if version.id != live.version and not version.preview.startswith("of "):
        loses_history = old.keeps_history or (
            old.forward_only and old.kind.stores_rows and old.kind.name != model.kind.name
        )
        if (
            loses_history
            and not version.was_live
            and model.on_destructive_change == "error"
            and name not in run.allow_destructive
        ):
            return (
                f"this would rebuild {name} from nothing and lose its history. "
                f"If that is meant, run: mesh plan --allow-destructive-model {name}"
            )
        return ""
    if name not in shapes.found or not model.kind.stores_rows:
        return ""
    stored = catalog.warehouse.columns(names.table(names.physical(name, live.version)))
    alteration = Alteration.between(stored, shapes.found[name], catalog.warehouse.dialect).heeded_by(model)
    if alteration.added or alteration.losses():
        found.altered.add(name)
        found.notes += alteration.warnings(model)
    return alteration.refusal(
        model, allow_destructive=name in run.allow_destructive, allow_additive=name in run.allow_additive
    )


def _name_conflicts(catalog: Catalog, run: Run) -> dict[str, str]:
    taken = taken_names(catalog, views_of(catalog, include_unmodified=run.include_unmodified))
    if not taken:
        return {}
    keys = {name: names.published(name, run.environment) for name in taken}
    others = catalog.state.views_of_other_projects(run.environment)
    refused = {
        name: f"{keys[name]} belongs to the project '{others[name]}'. Rename this model."
        for name in taken
        if name in others
    }
    for name in taken.keys() - refused.keys():
        model = catalog.model(name)
        if not run.take_over:
            refused[name] = (
                f"the {taken[name].lower()} {keys[name]} exists and was not made here, so it is not replaced. "
                f"To move it aside to {names.moved_aside(keys[name])}, run: mesh plan --take-over"
            )
        elif (model.keeps_history or model.forward_only) and not catalog.ledger(name).created:
            catalog.state.update_version(name, catalog.lineup[name].version, copy_of=keys[name])
    return dict(sorted(refused.items()))


def _notes(catalog: Catalog, run: Run, project: Project) -> list[str]:
    owners = project.config.alerts.unknown_owners({model.owner for model in project.models.values() if model.owner})
    notes = [f"The owner '{owner}' matches no user, so its alerts go to the global targets." for owner in owners]
    if run.dag and (orphans := sorted(catalog.lineup.keys() - project.models.keys() - project.problems.keys())):
        notes.append(f"Without a file, and kept until `mesh plan` removes them: {', '.join(orphans)}.")
    return notes
