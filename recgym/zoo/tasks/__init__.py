"""How each kind of data is split, and how a model is measured on it."""

from recgym.zoo.tasks.base import NEEDS, Task
from recgym.zoo.tasks.catalogue import NextItem, Ratings
from recgym.zoo.tasks.labelled import Clicks, Labels, Tags

__all__ = ["NEEDS", "Clicks", "Labels", "NextItem", "Ratings", "Tags", "Task"]
