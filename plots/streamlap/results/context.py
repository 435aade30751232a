"""The `context` of Google Benchmark's JSON."""

import json
from typing import Any

# These differ between any two runs, or are the very change that is being judged.
_INCIDENTAL = {"date", "load_avg", "run_id", "commit"}


def _shown(key: str, value: Any) -> str:
    if key == "caches" and isinstance(value, list):
        parts = [cache for cache in value if isinstance(cache, dict)]
        return " + ".join(f"L{part.get('level')} {part.get('size')}" for part in parts)
    return value if isinstance(value, str) else json.dumps(value)


def settings(context: dict[str, Any]) -> dict[str, str]:
    """What two sides should have in common, as text."""
    return {
        "host" if key == "host_name" else key: _shown(key, value)
        for key, value in context.items()
        if key not in _INCIDENTAL
    }
