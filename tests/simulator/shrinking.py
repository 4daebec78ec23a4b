"""Cuts a failing story down, for as long as the same check still fails."""

from dataclasses import replace

from tests.simulator.project import EVENTS
from tests.simulator.story import DEFAULTS

PLAINER = (
    ("audit",),
    ("signal",),
    ("joined", "joins_by_time"),
    ("python",),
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

    attempt(replace(story, steps=story.steps[: breach_in(story).step + 1]))
    while True:
        before = story
        for model in reversed(before.models):
            attempt(_without_model(story, model.name))
        for size in (4, 1):
            for first in reversed(range(1, len(story.steps), size)):
                attempt(replace(story, steps=story.steps[:first] + story.steps[first + size :]))
        if story == before:
            break
    attempt(replace(story, declared=""))
    for position in range(len(story.models)):
        for settings in PLAINER:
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
