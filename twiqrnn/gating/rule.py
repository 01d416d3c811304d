"""What schedules and readouts share: a string names each, and a file stores only that string."""

from typing import Any, Self

from twiqrnn.errors import InputError
from twiqrnn.storage.kinds import SavedKind


class NamedRule(SavedKind):
    """A rule with no settings of its own, which its ``kind`` stands for."""

    @classmethod
    def of(cls, rule: Any) -> Self:
        """The rule itself, given it or its name."""
        return rule if isinstance(rule, cls) else cls.named(rule)()

    @property
    def name(self) -> str:
        """Its kind, or the name of a class that has none."""
        return self.kind if self.has_own_kind() else type(self).__name__

    def saved_name(self) -> str:
        """The string from which ``of`` makes the same rule again."""
        if not self.has_own_kind() or vars(self):
            raise InputError(
                f"to be saved, {type(self).__name__} must set `kind`, and keep its numbers in the "
                "class, not in the object"
            )
        return self.kind

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"
