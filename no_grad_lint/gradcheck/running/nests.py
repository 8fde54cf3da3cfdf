"""Walks the containers that hold a call's arguments or results: sequences, mappings, named tuples and dataclasses."""

from __future__ import annotations

import copy
import dataclasses
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterator, Mapping
from types import MappingProxyType, SimpleNamespace
from typing import Any, Tuple

Path = Tuple[Any, ...]  # the subscripts and fields that lead to a leaf


@dataclasses.dataclass(frozen=True)
class Field:
    """A step of a path that goes through an attribute."""

    name: str


def leaves(nest: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Yield all that is no container, each with its path."""
    members = _members(nest)
    if members is None:
        yield path, nest
        return
    for key, member in members.items():
        yield from leaves(member, (*path, key))


def map_leaves(change: Callable[[Path, Any], Any], nest: Any, path: Path = ()) -> Any:
    """Return the nest with its leaves changed. Containers keep their types, and the given ones are not touched."""
    members = _members(nest)
    if members is None:
        return change(path, nest)
    changed = {key: map_leaves(change, member, (*path, key)) for key, member in members.items()}
    if type(nest) not in (list, dict) and all(changed[key] is member for key, member in members.items()):
        return nest
    return _rebuild(nest, members, changed)


def spell(name: str, path: Path) -> str:
    """Return the expression for a leaf of the variable with this name."""
    for key in path:
        if isinstance(key, Field):
            name += f".{key.name}"
        else:
            name += f"[{key!r}]"
    return name


def _members(nest: Any) -> dict[Any, Any] | None:
    """Return a container's members by key, or None if it is no container."""
    if isinstance(nest, (list, tuple, deque)):
        return dict(enumerate(nest))
    if isinstance(nest, Mapping):
        return dict(nest.items())
    if isinstance(nest, SimpleNamespace):
        return {Field(name): member for name, member in vars(nest).items()}
    if dataclasses.is_dataclass(nest) and not isinstance(nest, type):
        names = [field.name for field in dataclasses.fields(nest) if hasattr(nest, field.name)]
        return {Field(name): getattr(nest, name) for name in names}
    return None


def _rebuild(nest: Any, members: dict[Any, Any], changed: dict[Any, Any]) -> Any:
    """Return a container like `nest` with other members. No constructor runs, since it might reject a `Slot`."""
    if isinstance(nest, tuple):
        return tuple.__new__(type(nest), changed.values())
    if isinstance(nest, MappingProxyType):
        return MappingProxyType(changed)
    if isinstance(nest, dict):
        return _rebuild_dict(nest, members, changed)
    if isinstance(nest, Mapping):
        # Its members may lie in any attribute, which a shallow copy would share. A deep one swaps them there.
        rebuilt = copy.deepcopy(nest, {id(member): changed[key] for key, member in members.items()})
        if all(rebuilt[key] is member for key, member in changed.items()):
            return rebuilt
        return changed  # it makes its members on demand
    rebuilt = copy.copy(nest)
    for key, member in changed.items():
        if isinstance(key, Field):
            object.__setattr__(rebuilt, key.name, member)  # the dataclass may be frozen
        else:
            rebuilt[key] = member
    return rebuilt


def _rebuild_dict(nest: dict[Any, Any], members: dict[Any, Any], changed: dict[Any, Any]) -> dict[Any, Any]:
    """A subclass may forbid changes, or have its members as attributes too."""
    if type(nest) is dict:
        return changed
    base: Any = OrderedDict if isinstance(nest, OrderedDict) else dict
    rebuilt: dict[Any, Any] = base.__new__(type(nest))
    for key, member in changed.items():
        base.__setitem__(rebuilt, key, member)
    if isinstance(nest, defaultdict):
        object.__setattr__(rebuilt, "default_factory", nest.default_factory)
    for name, attribute in getattr(nest, "__dict__", {}).items():
        is_member = name in members and members[name] is attribute
        vars(rebuilt)[name] = changed[name] if is_member else attribute
    return rebuilt
