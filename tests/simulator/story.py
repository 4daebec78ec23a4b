"""A story is a project and a list of steps. Any of the steps after the first may be left out."""

import json
from dataclasses import MISSING, asdict, dataclass, field, fields

from tests.simulator.project import Model


@dataclass(frozen=True)
class Step:
    at: str
    action: str
    """The name of a method of `Player`."""
    arguments: dict = field(default_factory=dict)


@dataclass(frozen=True)
class Story:
    first_day: str
    """The day of the source's first row."""
    models: tuple
    steps: tuple
    declared: str = ""
    about: str = ""

    def save(self, path):
        models = ",\n    ".join(json.dumps(set_fields(model)) for model in self.models)
        steps = ",\n    ".join(json.dumps([step.at, step.action, step.arguments]) for step in self.steps)
        head = "".join(f'  "{key}": {json.dumps(getattr(self, key))},\n' for key in ("about", "first_day", "declared"))
        path.write_text(f'{{\n{head}  "models": [\n    {models}\n  ],\n  "steps": [\n    {steps}\n  ]\n}}\n')

    @classmethod
    def load(cls, path):
        saved = json.loads(path.read_text())
        models, steps = (Model(**model) for model in saved["models"]), (Step(*step) for step in saved["steps"])
        return cls(**saved | {"models": tuple(models), "steps": tuple(steps)})


DEFAULTS = {setting.name: setting.default for setting in fields(Model) if setting.default is not MISSING}


def set_fields(model):
    return {key: value for key, value in asdict(model).items() if value != DEFAULTS.get(key, MISSING)}
