"""Objects that are saved as a name and plain settings, so that opening a file runs no code."""

import importlib
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np

from twiqrnn.errors import InputError, checked_count

VERSION_KEY = "kind_version"


class UnknownKind(InputError):
    """No class of this kind has been imported. A file that names it may well be sound."""


class SavedKind:
    """One of a family of classes, such as the cells or the gates, that a file can name.

    ``class Gate(SavedKind, family="gate")`` starts a family. A subclass joins it by setting
    ``kind``, and is known from the moment that it is imported. A file can only choose among the
    known kinds.

    To change what a kind stores, raise its ``version`` and write ``migrate``.

    Attributes:
        kind: The name under which the class is saved and looked up.
        settings: The constructor's arguments that are saved. Each is an attribute too.
        version: The version of what this kind stores.
        family: What one member is called in an error message.
        kinds: The family's classes by kind.
        lazy_kinds: The module of each kind that is imported only when it is first named.

    Examples:
        >>> from twiqrnn.storage import SavedKind
        >>> class Pulse(SavedKind, family="pulse"):
        ...     pass
        >>> class Square(Pulse):
        ...     kind, settings = "square", ("width",)
        ...     def __init__(self, width=1.0):
        ...         self.width = width
        >>> Square(0.5).to_dict()
        {'kind': 'square', 'width': 0.5}
        >>> Pulse.from_dict({"kind": "square", "width": 0.5}).width
        0.5
        >>> Pulse.named("square") is Square
        True
    """

    kind: ClassVar[str]
    settings: ClassVar[tuple[str, ...]] = ()
    version: ClassVar[int] = 1

    family: ClassVar[str]
    kinds: ClassVar[dict[str, type[Self]]]
    lazy_kinds: ClassVar[Mapping[str, str]] = {}

    def __init_subclass__(cls, *, family: str | None = None, **others: Any) -> None:
        super().__init_subclass__(**others)
        if family is not None:
            cls.family, cls.kinds = family, {}
        if cls.has_own_kind():
            cls.kinds[cls.kind] = cls  # type: ignore[assignment]

    @classmethod
    def has_own_kind(cls) -> bool:
        """Whether the class sets ``kind`` itself. An inherited kind would load as the parent."""
        return "kind" in vars(cls)

    @classmethod
    def named(cls, kind: Any) -> type[Self]:
        """The family's class of this kind."""
        known = list(dict.fromkeys([*cls.lazy_kinds, *cls.kinds]))
        if not (isinstance(kind, str) and kind in known):
            raise UnknownKind(
                f"{cls.family} must be one of {', '.join(known)}; got {kind!r}. A kind of your "
                "own is known once its class has been imported"
            )
        if kind not in cls.kinds:
            importlib.import_module(cls.lazy_kinds[kind])
        return cls.kinds[kind]

    def to_dict(self) -> dict[str, Any]:
        """Plain data from which the family's ``from_dict`` rebuilds the object."""
        if not self.has_own_kind():
            raise InputError(f"to be saved, {type(self).__name__} must set `kind` and `settings`")
        return {"kind": self.kind, **self.version_stamp(), **self._contents()}

    @classmethod
    def from_dict(cls, data: Any) -> Self:
        """Rebuild a member of the family. A kind of your own must have been imported."""
        if not isinstance(data, dict):
            raise InputError(f"a {cls.family} is a mapping with a kind, got {type(data).__name__}")
        contents = dict(data)
        found = cls.named(contents.pop("kind", None))
        return found._from_contents(found.upgraded(contents))

    # What is stored beside the kind. A family that stores more than settings overrides both.

    def _contents(self) -> dict[str, Any]:
        return {name: np.asarray(getattr(self, name)).tolist() for name in self.settings}

    @classmethod
    def _from_contents(cls, contents: dict[str, Any]) -> Self:
        try:
            return cls(**contents)
        except TypeError as error:
            raise InputError(f"{cls.family}: {error}") from None

    @classmethod
    def version_stamp(cls) -> dict[str, int]:
        """The key that records the version. Data without it is at version 1."""
        return {} if cls.version == 1 else {VERSION_KEY: cls.version}

    @classmethod
    def upgraded(cls, data: Any) -> Any:
        """Stored data without its version stamp, migrated to this kind's version."""
        if not isinstance(data, dict):
            return data  # The caller's schema says what is wrong with it.
        data = dict(data)
        stored = checked_count(VERSION_KEY, data.pop(VERSION_KEY, 1), 10**6)
        if stored > cls.version:
            raise InputError(
                f"the {cls.family} {cls.kind!r} was saved at version {stored}, and this code reads "
                f"up to version {cls.version}: upgrade the package that defines it"
            )
        for version in range(stored, cls.version):
            data = cls.migrate(data, version)
        return data

    @classmethod
    def migrate(cls, data: dict[str, Any], version: int) -> dict[str, Any]:
        """Turn what this kind stored at ``version`` into what it stores at ``version + 1``."""
        raise InputError(
            f"the {cls.family} {cls.kind!r} was saved at version {version}, and {cls.__name__} "
            "has no `migrate` to read it"
        )

    def shown_settings(self) -> str:
        """The settings that are not arrays, as ``name=value`` texts for a ``repr``."""
        values = {name: getattr(self, name) for name in self.settings}
        return ", ".join(f"{key}={value!r}" for key, value in values.items() if not np.ndim(value))
