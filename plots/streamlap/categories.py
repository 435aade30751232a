"""Text columns with few distinct values."""

from typing import Any

import pandas as pd


def categorical(texts: list[str], positions: Any) -> pd.Categorical:
    """`texts[positions]`. Unlike pandas' own constructor, it does not sort a million names."""
    codes, distinct = pd.factorize(pd.Index(texts, dtype=object))
    return pd.Categorical.from_codes(codes[positions], distinct)
