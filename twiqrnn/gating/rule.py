"""What schedules and readouts share: a string names each, and a file stores only that string."""

from typing import Any, Self

from twiqrnn.errors import InputError
from twiqrnn.storage.kinds import SavedKind


class NamedRule(SavedKind):
    """A rule with no settings of its own, which its ``kind`` stands for."""

    @classmethod
    def of(cls, rule: Any) -> Self:
        """The rule itself, given it or its name."""
        if isinstance(rule, type) and issubclass(rule, cls):
            raise InputError(f"{cls.family} takes an object, not a class: pass {rule.__name__}()")
        return rule if isinstance(rule, cls) else cls.named(rule)()

    @property
    def name(self) -> str:
        """Its kind, or the name of a class that has none."""
        return self.kind if self.has_own_kind() else type(self).__name__

    def saved_name(self) -> str:
        """The string from which ``of`` makes the same rule again."""
        name = type(self).__name__
        if not self.has_own_kind():
            raise InputError(f"to be saved, {name} must set `kind`")
        if vars(self):
            raise InputError(
                f"{name} is saved as its kind alone, which would lose self.{min(vars(self))}: "
                "make that an attribute of the class"
            )
        return self.kind

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"
