"""The earliest times that satisfy a set of waits."""

import numpy as np
import numpy.typing as npt
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from streamlap.trace.intervals import Mask, Rows, Times


def _late_schedule(
    nodes: int, source: Rows, target: Rows, weight: Times
) -> tuple[npt.NDArray[np.float64], Mask]:
    """Times from 0 as if all waits came one after another, and the edges that are in order."""
    last_edge, order = np.full(nodes, -1, np.int32), np.arange(len(source), dtype=np.int32)
    np.maximum.at(last_edge, target, order)
    so_far = np.zeros(len(source) + 1)
    np.cumsum(weight.clip(min=0), dtype=float, out=so_far[1:])
    return so_far[last_edge + 1], last_edge[source] < order


def _unimplied(earliest: Times, source: Rows, target: Rows, weight: Times) -> Rows:
    """The nodes whose own earliest time follows from no edge."""
    needed = np.ones(len(earliest), bool)
    needed[target[earliest[source] + weight >= earliest[target]]] = False
    return np.flatnonzero(needed)


def earliest_times(earliest: Times, source: Rows, target: Rows, weight: Times) -> Times:
    """Each node's time: `earliest` or later, and at least `weight` after each edge's source.

    Edges are in an order in which a node's own come before any that leaves it; one that breaks
    this order is ignored. A loop over them in Python would take most of a large profile's time.
    So, as in Johnson's algorithm, each time is measured back from a schedule that is late enough,
    which turns longest paths into shortest ones with no negative edge.
    """
    nodes, origin = len(earliest), earliest.max()
    late, in_order = _late_schedule(nodes, source, target, weight)
    if not in_order.all():
        source, target, weight = source[in_order], target[in_order], weight[in_order]
    # The search starts from one more node, which leads to these.
    roots = _unimplied(earliest, source, target, weight)
    row_ends = np.append(np.bincount(source, minlength=nodes), len(roots)).cumsum(dtype=np.int32)

    by_source = np.argsort(source, kind="stable").astype(np.int32)
    slack = (late[target] - late[source] - weight)[by_source]
    slack = np.append(slack, late[roots] + (origin - earliest[roots]))
    columns = np.concatenate([target[by_source], roots], dtype=np.int32)
    # Built from its parts, as other constructors add up edges that join the same two nodes.
    edges = csr_array(
        (slack.clip(min=0, out=slack), columns, np.insert(row_ends, 0, 0)),
        shape=(nodes + 1, nodes + 1),
    )
    late -= dijkstra(edges, indices=[nodes])[0, :-1]
    return np.asarray(origin + late.astype(np.int64))
