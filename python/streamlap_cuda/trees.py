"""Nested dicts, lists, tuples and tables, taken apart into their leaves and put together again.

A table of pandas or Arrow counts as a dict of its columns. Whatever is no container is a leaf:
arrays and columns, but also numbers, strings and None.
"""

from collections import OrderedDict, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any

from .columns import is_a


@dataclass(frozen=True, slots=True)
class Tree:
    """A structure without its leaves. Trees are equal if their kinds and keys are, in order."""

    kind: type | None = None  # None for a leaf
    keys: tuple[Hashable, ...] = ()
    children: tuple["Tree", ...] = ()
    # Makes the container from a list of its values or, if it is a mapping, from a dict.
    make: Callable[[Any], Any] = field(default=list, compare=False)

    def rebuild(self, leaves: Sequence[Any]) -> Any:
        return leaves[0] if self is LEAF else self._built(iter(leaves))

    def _built(self, leaves: Iterator[Any]) -> Any:
        values = [next(leaves) if it is LEAF else it._built(leaves) for it in self.children]
        return self.make(dict(zip(self.keys, values, strict=True)) if self.is_mapping else values)

    @property
    def is_mapping(self) -> bool:
        return self.kind is not None and issubclass(self.kind, Mapping)

    def names(self, stem: str) -> list[str]:
        """Each leaf's path, such as `stem['image'][0]`."""
        if self is LEAF:
            return [stem]
        if fields := getattr(self.kind, "_fields", None):
            steps = [f".{name}" for name in fields]
        else:
            steps = [f"[{key!r}]" for key in self.keys or range(len(self.children))]
        pairs = zip(steps, self.children, strict=True)
        return [name for step, child in pairs for name in child.names(stem + step)]

    def leaves_of(self, value: Any, name: str) -> list[Any]:
        """The leaves of a value of this structure, in this tree's order.

        Mappings are matched by key, and lists and tuples stand for each other.
        """
        opened = _opener(type(value))
        if self is LEAF and opened is None:
            return [value]
        other = LEAF if opened is None else flatten(value)[1]
        if opened is None or self._outline() != other._outline():
            raise ValueError(f"{name} is {other._described()}, and has to be {self._described()}")
        parts, keys = opened(value), self.keys or range(len(self.children))
        return [
            leaf
            for key, child in zip(keys, self.children, strict=True)
            for leaf in child.leaves_of(parts[key], f"{name}[{key!r}]")
        ]

    def _outline(self) -> object:
        return None if self is LEAF else set(self.keys) if self.is_mapping else len(self.children)

    def _described(self) -> str:
        if self.is_mapping:
            return f"a mapping with the keys {list(self.keys)!r:.200}"
        return "one array" if self is LEAF else f"a sequence of {len(self.children)}"


LEAF = Tree()


def _columns(names: Iterable[Hashable], columns: Iterable[Any]) -> dict[Hashable, Any]:
    table: dict[Hashable, Any] = {}
    for name, column in zip(names, columns, strict=True):
        if table.setdefault(name, column) is not column:
            raise ValueError(f"a table has several columns named {name!r}")
    return table


def _opener_of(kind: type) -> Callable[[Any], Any] | None:
    """What shows a container of this kind as a mapping, list or tuple. None for a leaf."""
    if issubclass(kind, Mapping | list | tuple):
        return lambda container: container
    if is_a(kind, "pandas", "DataFrame"):
        return lambda table: _columns(table.columns, (column for _, column in table.items()))
    if is_a(kind, "pyarrow", "Table", "RecordBatch"):
        return lambda table: _columns(table.column_names, table.columns)
    return None


_opener: Callable[[type], Callable[[Any], Any] | None] = lru_cache(maxsize=256)(_opener_of)


def _ordered(attributes: dict[str, Any], items: dict[Any, Any]) -> Any:
    mapping = OrderedDict(items)
    vars(mapping).update(attributes)  # PyTorch keeps the versions of a state_dict there
    return mapping


def _mapping(kind: Any, items: dict[Any, Any]) -> Any:
    try:
        return kind(items)
    except TypeError:  # nothing says how a mapping is constructed
        return items


def _maker(container: Any) -> Callable[[Any], Any]:
    kind = type(container)
    if kind in (dict, list, tuple):
        return kind
    if kind is OrderedDict:
        return partial(_ordered, dict(vars(container)))
    if kind is defaultdict:
        return partial(defaultdict, container.default_factory)
    if isinstance(container, Mapping):
        return partial(_mapping, kind)
    return getattr(kind, "_make", kind)


def _taken_apart(container: Any, leaves: list[Any]) -> Tree:
    is_mapping = isinstance(container, Mapping)
    children = []
    for value in container.values() if is_mapping else container:
        if (opened := _opener(type(value))) is None:
            leaves.append(value)
            children.append(LEAF)
        else:
            children.append(_taken_apart(opened(value), leaves))
    keys = tuple(container) if is_mapping else ()
    return Tree(type(container), keys, tuple(children), _maker(container))


def is_leaf(value: object) -> bool:
    return _opener(type(value)) is None


def flatten(value: Any) -> tuple[list[Any], Tree]:
    """The leaves in order, and their structure, which is `LEAF` for a bare one."""
    if (opened := _opener(type(value))) is None:
        return [value], LEAF
    leaves: list[Any] = []
    return leaves, _taken_apart(opened(value), leaves)
