"""Cuts a failing story down, for as long as the same check still fails."""

from dataclasses import replace
from itertools import product

from tests.simulator.project import EVENTS, ancestors
from tests.simulator.story import DEFAULTS

PLAINER = (
    ("audit",),
    ("signal",),
    ("joined", "joins_by_time"),
    ("python",),
    ("star",),
    ("lookback",),
    ("zone",),
    ("cron",),
    ("disable_restatement",),
)


def shrink(story, breach_in):
    """`breach_in` plays a story, and returns the breach in question or None."""

    def attempt(smaller):
        nonlocal story
        if smaller != story and (breach := breach_in(smaller)):
            story = replace(smaller, steps=smaller.steps[: breach.step + 1])

    def drop_steps(size):
        for first in reversed(range(1, len(story.steps) - 1, size)):
            attempt(replace(story, steps=story.steps[:first] + story.steps[min(first + size, len(story.steps) - 1) :]))

    breach = breach_in(story)
    attempt(replace(story, steps=story.steps[: breach.step + 1]))
    # Each attempt plays the story, so the cuts that save most come first.
    models = {model.name: model for model in story.models}
    if breach.model in models:
        needed = {breach.model, *ancestors(models, breach.model)}
        attempt(replace(story, models=tuple(model for model in story.models if model.name in needed)))
    drop_steps(8)
    drop_steps(3)
    while True:
        before = story
        for model in reversed(before.models):
            attempt(_without_model(story, model.name))
        drop_steps(1)
        if story == before:
            break
    attempt(replace(story, declared=""))
    for position, settings in product(range(len(story.models)), PLAINER):
        plainer = replace(story.models[position], **{setting: DEFAULTS[setting] for setting in settings})
        attempt(replace(story, models=(*story.models[:position], plainer, *story.models[position + 1 :])))
    return story


def _without_model(story, name):
    """Its readers read its parent instead."""
    [heir] = [model.parent or EVENTS for model in story.models if model.name == name]
    models = tuple(
        replace(model, **{role: heir for role in ("parent", "joined") if getattr(model, role) == name})
        for model in story.models
        if model.name != name
    )
    return replace(story, models=models or story.models)
