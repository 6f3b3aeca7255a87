"""A proof of how far an approximate occupation can be from the true one.

A small residual proves nothing: a large error between two groups of states that rarely exchange
probability leaves almost none. So ask instead by how much the *rates* must change to make the
answer exact. Close the system with one node for the outside, take the spanning tree of the largest
flows, and let each tree edge carry the imbalance of all that hangs below it. That balances every
state, and changes the rate of that edge by a relative e = imbalance / flow.

By the Markov chain tree theorem, an occupation is a ratio of two sums of products in which each
rate occurs at most once. Each is therefore off by at most 2 x (the sum of all e), to first order.
"""

from typing import NamedTuple

import numpy as np

from loopwarden.base.jit import kernel
from loopwarden.markov.arrays import Floats, Indices, row_of_each
from loopwarden.markov.chains.system import System

# Imbalances are summed in twice the usual precision. This share of the flow may still be lost.
SUMMING_ERROR = 1e-29

# Below this a flow has lost digits to underflow.
SMALLEST_FLOW = 1e-290


class Edges(NamedTuple):
    """The flows between states, as three columns."""

    source: Indices
    target: Indices
    flow: Floats


def relative_error_bound(system: System, inflow: Floats, occupation: Floats) -> float:
    """A bound on the relative error of every entry of `occupation`."""
    entered, left = np.flatnonzero(inflow), np.flatnonzero(system.leak)
    outside = system.size
    row, column = row_of_each(system.rates.indptr), system.rates.indices
    source = np.concatenate([row, left, np.full(len(entered), outside)], dtype=np.int32)
    target = np.concatenate([column, np.full(len(left), outside), entered], dtype=np.int32)
    amounts = np.append(occupation, 1.0)[source]
    flow = amounts * np.concatenate([system.rates.data, system.leak[left], inflow[entered]])
    if not (np.isfinite(flow).all() and ((flow > SMALLEST_FLOW) | (amounts == 0)).all()):
        return np.inf

    edges = Edges(source, target, flow)
    # The tree need only be nearly the best, so a radix sort of the exponents will do.
    largest_first = np.argsort(-(flow.view(np.int64) >> 52).astype(np.int16), kind="stable")
    tree = _spanning_tree(edges, largest_first, outside + 1)
    imbalance, throughput = _imbalances(edges, outside + 1)
    return 2 * _total_change(edges, tree, imbalance, throughput)


@kernel
def _spanning_tree(edges: Edges, order: Indices, nodes: int) -> Indices:
    """Kruskal's algorithm, on the edges that carry any flow."""
    leader, tree, count = np.arange(nodes), np.empty(nodes, np.int32), 0
    for edge in order:
        if edges.flow[edge] == 0 or count == nodes - 1:
            break
        first, second = _find(leader, edges.source[edge]), _find(leader, edges.target[edge])
        if first != second:
            leader[max(first, second)], tree[count] = min(first, second), edge
            count += 1
    return tree[:count]


@kernel
def _find(leader: Indices, node: int) -> int:
    while leader[node] != node:
        leader[node] = leader[leader[node]]
        node = leader[node]
    return node


@kernel
def _imbalances(edges: Edges, nodes: int) -> tuple[Floats, Floats]:
    """For each node, the flow in less the flow out, and the flow out."""
    net, lost, throughput = np.zeros(nodes), np.zeros(nodes), np.zeros(nodes)
    for edge in range(len(edges.flow)):
        source, target, flow = edges.source[edge], edges.target[edge], edges.flow[edge]
        net[source], lost_at_source = _two_sum(net[source], -flow)
        net[target], lost_at_target = _two_sum(net[target], flow)
        lost[source] += lost_at_source
        lost[target] += lost_at_target
        throughput[source] += flow
    for node in range(nodes):
        net[node] += lost[node]
    return net, throughput


@kernel
def _two_sum(first: float, second: float) -> tuple[float, float]:
    """A rounded sum, and exactly what the rounding lost (Knuth)."""
    total = first + second
    second_part = total - first
    return total, (first - (total - second_part)) + (second - second_part)


@kernel
def _total_change(edges: Edges, tree: Indices, imbalance: Floats, throughput: Floats) -> float:
    """Strip the tree leaf by leaf towards its busiest node, adding up the changes to its edges."""
    nodes, root = len(imbalance), throughput.argmax()
    # The exclusive-or of a node's edges is its last edge once it has become a leaf.
    degree, last_edge = np.zeros(nodes, np.int32), np.zeros(nodes, np.int32)
    for edge in tree:
        for end in (edges.source[edge], edges.target[edge]):
            degree[end] += 1
            last_edge[end] ^= edge
    total = 0.0
    for node in range(nodes):
        leaf = node
        while degree[leaf] == 1 and leaf != root:
            edge = last_edge[leaf]
            parent = edges.source[edge] + edges.target[edge] - leaf
            total += (abs(imbalance[leaf]) + SUMMING_ERROR * throughput[leaf]) / edges.flow[edge]
            imbalance[parent] += imbalance[leaf]
            throughput[parent] += throughput[leaf]
            degree[leaf] = 0
            degree[parent] -= 1
            last_edge[parent] ^= edge
            leaf = parent
    return total
