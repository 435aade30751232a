import importlib
from collections import OrderedDict, UserDict, defaultdict, namedtuple
from types import MappingProxyType

import numpy as np
import pytest

Pair = namedtuple("Pair", "x y")


@pytest.fixture
def trees(packages):
    packages("streamlap_on_fake")
    return importlib.import_module("streamlap_on_fake.trees")


def test_a_structure_comes_back_with_other_leaves(trees):
    def nested(a, b, c, d):
        return {"k": [a, Pair(b, (c,))], 3: UserDict(e=d), "none": {}, "empty": ()}

    leaves, tree = trees.flatten(nested(1, "two", None, 4))
    assert leaves == [1, "two", None, 4]
    assert tree.names("x") == ["x['k'][0]", "x['k'][1].x", "x['k'][1].y[0]", "x[3]['e']"]
    assert repr(rebuilt := tree.rebuild("abcd")) == repr(nested(*"abcd"))
    assert type(rebuilt[3]) is UserDict
    assert {tree} == {trees.flatten(rebuilt)[1]} != {trees.flatten(nested(1, 2, [3], 4))[1]}


def test_a_bare_array_is_its_own_leaf(trees):
    leaves, tree = trees.flatten(array := np.zeros(3))
    assert (tree, tree.names("x")) == (trees.LEAF, ["x"])
    assert tree.rebuild(leaves) is array


def test_mappings_keep_what_they_carry(trees):
    class Odd(dict):
        def __init__(self):
            super().__init__(a=1)

    def again(mapping):
        return trees.flatten(mapping)[1].rebuild([2])

    state = OrderedDict(a=1)
    state._metadata = {"": {"version": 2}}
    assert again(state)._metadata == state._metadata
    assert again(defaultdict(list, a=1)).default_factory is list
    assert again(MappingProxyType({"a": 1})) == again(Odd()) == {"a": 2}


def test_another_value_is_matched_by_key(trees):
    tree = trees.flatten({"a": 0, "b": (0, 0)})[1]
    assert tree.leaves_of({"b": [2, 3], "a": 1}, "out") == [1, 2, 3]
    for value, words in [
        ({"a": 1}, r"out is a mapping with the keys \['a'\], and has to be .*\['a', 'b'\]"),
        ({"a": 1, "b": 2}, r"out\['b'\] is one array, and has to be a sequence of 2"),
        ({"a": [1], "b": (2, 3)}, r"out\['a'\] is a sequence of 1, and has to be one array"),
    ]:
        with pytest.raises(ValueError, match=words):
            tree.leaves_of(value, "out")


@pytest.mark.parametrize(("library", "kind"), [("pandas", "DataFrame"), ("pyarrow", "table")])
def test_a_table_is_a_dict_of_its_columns(trees, library, kind):
    table = getattr(pytest.importorskip(library), kind)({"a": [1, 2], "b": [0.5, 1.5]})
    leaves, tree = trees.flatten(table)
    assert tree.rebuild([np.asarray(it).tolist() for it in leaves]) == {
        "a": [1, 2],
        "b": [0.5, 1.5],
    }


def test_a_column_is_not_lost_to_its_namesake(trees):
    with pytest.raises(ValueError, match="several columns named 'a'"):
        trees.flatten(pytest.importorskip("pandas").DataFrame([[1, 2]], columns=["a", "a"]))
