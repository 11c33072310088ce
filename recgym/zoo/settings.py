"""A user's settings, laid over a model's defaults for a task."""

from collections.abc import Mapping
from typing import Any

from recgym.config import Config
from recgym.errors import RecgymError, suggest
from recgym.zoo.defaults import DEFAULTS
from recgym.zoo.registry import Entry
from recgym.zoo.training import Training


def resolve(entry: Entry, task: str, given: Mapping[str, Any]) -> tuple[Config, Training]:
    """The model's settings and the trainer's. One that would have no effect is refused."""
    own, defaults = entry.model.Settings.model_fields, DEFAULTS[task].get(entry.name, {})
    where, choices = f"model '{entry.name}'", list(own | defaults)
    for key in given.keys() - set(choices):
        if key in Training.model_fields or not choices:
            raise RecgymError(f"{where}: '{key}' has no effect on this model with this data.")
        raise RecgymError(f"{where}: unknown key '{key}'. {suggest(key, choices)}")
    values = defaults | dict(given)
    settings = entry.model.Settings.parse({key: values[key] for key in values if key in own}, where)
    return settings, Training.parse({key: values[key] for key in values if key not in own}, where)
