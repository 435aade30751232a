"""What a function reaches besides its chunks: its keywords, and the modules and arrays it names."""

import dis
import functools
import inspect
import weakref
from collections import UserDict, deque
from collections.abc import Callable, Hashable
from contextlib import suppress
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from .arrays import is_array
from .frameworks import Framework, is_module

_SCALARS = frozenset({type(None), bool, int, float, complex, str, bytes})
# Not every Mapping, since that of an open file reads its values.
_MAPPINGS = (dict, MappingProxyType, UserDict)
# Every call is surveyed, and an object's attributes can lead to the whole program.
MOST_HOPS = 3
MOST_ITEMS = 64

# A name, or a path and the format and key of one more step. Few are ever spelled out.
Path = str | tuple["Path", str, object]


def _spelled(path: Path) -> str:
    return path if isinstance(path, str) else _spelled(path[0]) + path[1].format(path[2])


class Place(NamedTuple):
    """An array, and where it was found. Where it could be replaced, it is `holder[key]`."""

    array: Any
    path: Path
    holder: Any = None
    key: Any = None
    is_keyword: bool = False

    @property
    def name(self) -> str:
        return _spelled(self.path)


@functools.lru_cache(maxsize=256)
def _names_in(code: CodeType) -> tuple[tuple[str, ...], frozenset[str]]:
    """The globals that it reads, and all the names that it may ask of an object."""
    loads = [step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"]
    names = set(code.co_names)
    for inner in filter(inspect.iscode, code.co_consts):
        loads += _names_in(inner)[0]
        names |= _names_in(inner)[1]
    return tuple(dict.fromkeys(loads)), frozenset(names)


def _token(value: object) -> Hashable:
    """For an object that shows no contents. Unlike its id(), this never passes to another."""
    if type(value).__hash__ is object.__hash__ and type(value).__weakrefoffset__:
        return weakref.ref(value)
    try:
        hash(value)
    except (TypeError, ValueError):
        return repr(value)
    return value


def _is_new(value: object, seen: dict[int, object]) -> bool:
    is_new = id(value) not in seen
    seen[id(value)] = value
    return is_new


class Survey:
    """`signature` stands for what may change the results' shapes, or whether they are row-wise.

    It has the keywords' contents, an array's being its shape and dtype, and each module's training
    flags. `places` has the arrays that the function might change.
    """

    def __init__(
        self,
        body: Callable[..., Any],
        keywords: dict[str, Any],
        framework: Framework,
        shapes_are_given: bool,
    ) -> None:
        self._framework, self._shapes_are_given = framework, shapes_are_given
        self._tokens: list[object] = []
        # Each holds its objects, so that no id is used twice.
        self._given_ones: dict[int, object] = {}
        self._named_ones: dict[int, object] = {}
        self._attributes: set[str] = set()  # those that the functions so far may read
        self.places: list[Place] = []
        self._named(body, "the function", hops=0)
        for name, value in keywords.items():
            self._tokens.append(name)
            self._given(value, f"the keyword {name}", None, None, hops=0)
        self.signature = tuple(self._tokens)

    def _module(self, module: Any, path: Path) -> None:
        flags = []
        for name, part in module.named_modules():
            flags.append(part.training)
            buffers = part._buffers
            # A lazy module fills its buffers in its first call.
            if "_initialize_hook" in part.__dict__:
                continue
            for key, buffer in buffers.items():
                if buffer is not None:
                    where = path, "'s buffer {}", f"{name}.{key}" if name else key
                    self.places.append(Place(buffer, where, buffers, key))
        self._tokens += weakref.ref(module), tuple(flags)

    def _given(self, value: Any, path: Path, holder: Any, key: Any, hops: int) -> None:
        """A keyword, or a part of one that lies behind `hops` objects."""
        tokens, kind = self._tokens, type(value)
        if self._shapes_are_given and isinstance(value, float | np.floating):
            # A gain matters only if it is zero, and is too often new to be checked each time.
            tokens.append(bool(value))
        elif kind in _SCALARS or isinstance(value, np.generic):
            tokens += kind, value if kind in (str, bytes) else repr(value)
        elif is_array(value):
            tokens += str(getattr(value, "shape", None)), getattr(value, "dtype", None)
            if hops == 0:
                self.places.append(Place(value, path, holder, key, is_keyword=True))
        elif is_module(value) or isinstance(value, FunctionType | MethodType | functools.partial):
            self._named(value, path, hops)
        elif not _is_new(value, self._given_ones):
            tokens.append(kind)
        elif isinstance(value, (*_MAPPINGS, list, tuple, deque, set, frozenset)):
            tokens += kind, len(value)
            if hops == 0 or len(value) <= MOST_ITEMS:
                self._items(value, path, "[{!r}]", hops)
        else:
            self._object(value, path, hops)

    def _object(self, value: Any, path: Path, hops: int) -> None:
        attributes = getattr(value, "__dict__", None)
        if not attributes or isinstance(value, type | ModuleType):
            self._tokens.append(_token(value))
            return
        self._tokens.append(type(value))
        if hops == 0:
            # Its other arrays are its own affair: a sparse matrix sorts its indices, for one.
            self._named(value, path, hops)
        if hops < MOST_HOPS:
            self._items(attributes, path, ".{}", hops + 1)

    def _items(self, container: Any, path: Path, step: str, hops: int) -> None:
        is_mapping = isinstance(container, _MAPPINGS)
        values = container.values() if is_mapping else container
        if len(container) > MOST_ITEMS and _SCALARS.issuperset(map(type, values)):
            self._tokens.append(hash(repr(list(container.items()) if is_mapping else container)))
            return
        holder = container if isinstance(container, dict | list) else None
        for key, value in container.items() if is_mapping else enumerate(container):
            self._tokens.append(key)
            self._given(value, (path, step, key), holder, key, hops)

    def _named(self, value: Any, path: Path, hops: int) -> None:
        """The function, or what it names. Numbers are left out, since many are counters."""
        if type(value) in _SCALARS or isinstance(value, ModuleType | type):
            return
        if self._framework.owns(value):
            self.places.append(Place(value, path))
        elif is_module(value):
            if _is_new(value, self._named_ones):
                self._module(value, path)
        elif hops <= MOST_HOPS and _is_new(value, self._named_ones):
            for part, where in self._parts(value, path, hops):
                self._named(part, where, hops + 1)

    def _parts(self, value: Any, path: Path, hops: int) -> list[tuple[Any, Path]]:
        if isinstance(value, FunctionType):
            return self._variables(value, path)
        if isinstance(value, MethodType):
            return [*self._parts(value.__func__, path, hops), (value.__self__, path)]
        if isinstance(value, functools.partial):
            given = [*enumerate(value.args), *value.keywords.items()]
            parts = [(part, (path, "'s argument {}", key)) for key, part in given]
            return [*self._parts(value.func, path, hops), (value.func, path), *parts]
        if isinstance(value, dict | list | tuple):
            if len(value) > MOST_ITEMS:
                return []
            items = list(value.items() if isinstance(value, dict) else enumerate(value))
            return [(part, (path, "[{!r}]", key)) for key, part in items]
        # The code of an object that is called says which of its attributes matter.
        call = type(value).__call__ if callable(value) and hops == 0 else None
        variables = self._variables(call, path) if isinstance(call, FunctionType) else []
        attributes = getattr(value, "__dict__", {})
        named = sorted(self._attributes & attributes.keys())
        return [*variables, *((attributes[name], (path, ".{}", name)) for name in named)]

    def _variables(self, function: Any, path: Path) -> list[tuple[Any, Path]]:
        # Through decorators such as torch.no_grad and torch.compile.
        function = inspect.unwrap(function)
        if not isinstance(function, FunctionType):
            return [(function, path)]
        code = function.__code__
        self._tokens.append(code)
        loads, attributes = _names_in(code)
        self._attributes |= attributes
        found: list[tuple[Any, Path]] = [
            (default, (path, "'s default {}", index))
            for index, default in enumerate(function.__defaults__ or ())
        ]
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # not assigned yet
                found.append((cell.cell_contents, name))
        for name in loads:
            value = function.__globals__.get(name)
            # A library's function would lead through much of the library.
            if not isinstance(value, FunctionType) or value.__module__ == function.__module__:
                found.append((value, name))
        return found
