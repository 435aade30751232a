"""What a kernel's full name says, and how it is shortened for display."""

import re
from collections import Counter
from collections.abc import Iterable

_WIDTH, _HEAD, _CONTEXT = 72, 32, 12
_UNSAID = re.compile(r"^void |\(anonymous namespace\)::|<unnamed>::")
_MANGLED_PART = re.compile(r"\d{1,4}")
_COLLECTIVE = re.compile(
    "|".join(
        (
            r"[nr]ccl|msccl|nvshmem|userbuffers",
            # vLLM's and SGLang's own, FlashInfer's, and those of PyTorch's symmetric memory.
            r"(?<!sm)all_?(reduce|gather|to_?all)|reduce_?scatter|cross_device_reduce|multimem_",
            r"quick_?reduce|symmetric_memory::|moe_?a2a_?(dispatch|combine)",
            # DeepEP, also under the name that it has in DeepSeek's published traces.
            r"(deep_ep|dpsk::ep|hybrid_ep)::.*(dispatch|combine|notify|barrier|sync|clean_low)",
        )
    ),
    re.IGNORECASE,
)
# These wait for no other rank. Inductor names its kernels after the operators near them.
_LOCAL = re.compile(
    r"^triton_(poi|red|per|tem|for)_|dispatch_layout|(pro|epi)logue|(warp|block)_?all_?reduce",
    re.IGNORECASE,
)


def _function(name: str) -> str:
    """With its namespaces, and without the types that it was instantiated for or takes."""
    if not name.startswith("_Z"):
        return re.split(r"[<(]", _UNSAID.sub("", name), maxsplit=1)[0]
    parts, at = [], len(name) - len(name.lstrip("_ZNL"))
    while length := _MANGLED_PART.match(name, at):
        at = length.end() + int(length[0])
        parts.append(name[length.end() : at])
    return "::".join(parts)


def is_collective(name: str) -> bool:
    function = _function(name)[:1000]
    return bool(_COLLECTIVE.search(function)) and not _LOCAL.search(function)


def _without_parameters(name: str) -> str:
    if not name.endswith(")"):
        return name
    depth = 0
    for at in reversed(range(len(name))):
        depth += (name[at] == ")") - (name[at] == "(")
        if depth == 0:
            return name[:at].rstrip() or name
    return name


def _cut(name: str, width: int = _WIDTH) -> str:
    return name if len(name) <= width else name[: width - 3] + "..."


def _shared(first: str, second: str) -> int:
    differences = (
        at for at, pair in enumerate(zip(first, second, strict=False)) if len(set(pair)) > 1
    )
    return next(differences, min(len(first), len(second)))


def shortened(names: Iterable[str]) -> list[str]:
    """Where two would look alike, each shows the place in which they differ."""
    whole = [_UNSAID.sub("", name) for name in names]
    short = [_cut(_without_parameters(name)) for name in whole]
    alike = Counter(short)

    def telling(name: str) -> str:
        shared = max((_shared(name, other) for other in whole if other != name), default=0)
        if shared + _CONTEXT <= _WIDTH:
            return _cut(name)
        return f"{name[:_HEAD]}...{_cut(name[shared - _CONTEXT :], _WIDTH - _HEAD)}"

    return [
        telling(name) if alike[shown] > 1 else shown
        for name, shown in zip(whole, short, strict=True)
    ]
