"""The detectors: distance, density, a one-class SVM, an autoencoder and an isolation forest."""

import math
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from pydantic import Field
from scipy.special import digamma

from frauddesk.arrays import Floats, Ints, Matrix, compiled
from frauddesk.models.anomaly.detector import FEWEST_MEMBERS, Detector, EncodedRows
from frauddesk.models.anomaly.numerics import StoredArray, log_length, product

# Of the traffic. It is more than fraud's usual share, so frauds can't vouch for each other.
NEIGHBOURHOOD = 0.015

NU = 0.5  # the share of traffic that supports the boundary

WIDE, NARROW = 32, 4  # units in the outer hidden layers, and at most in the middle one
PASSES, DRAWS, BATCH = 8, 6_400, 128

Places = NDArray[np.uint32]  # unsigned, which spares the loop a test for negative indices

TREES = 100
DEPTH = 8
LEAVES = 2**DEPTH  # also the rows that a tree is grown on
# Rows beyond every cut follow the same paths. A little of their distance tells them apart.
TIE_BREAK = 0.01


class CentreDistance(Detector, frozen=True):
    """Scores a row by its distance from the centre of ordinary traffic.

    The encoding has already centred and scaled each feature, so nothing is left to fit.
    """

    @classmethod
    def fit(cls, rows: EncodedRows, random: Generator) -> Self:
        return cls()

    def measure(self, rows: EncodedRows) -> Floats:
        return log_length(rows.values)

    def suits(self, features: int, clusters: int) -> bool:
        return True


class Density(Detector, frozen=True):
    """Scores a row by its distance from the nearest cluster centres."""

    neighbours: int = Field(gt=0, lt=2**31)  # rows; a centre stands for all its members

    @classmethod
    def fit(cls, rows: EncodedRows, random: Generator) -> Self:
        return cls(neighbours=max(round(NEIGHBOURHOOD * len(rows.values)), 2 * FEWEST_MEMBERS))

    def measure(self, rows: EncodedRows) -> Floats:
        result = np.empty(len(rows.values))
        _reach(rows.distances.copy(), rows.clusters.members.array, float(self.neighbours), result)
        return result

    def suits(self, features: int, clusters: int) -> bool:
        return True


@compiled
def _reach(distances: Matrix, members: Matrix, neighbours: float, result: Floats) -> None:
    """Take the nearest centres, crossing each off `distances`, until they hold enough rows."""
    for row in range(len(distances)):
        total, found = 0.0, 0.0
        for _ in range(len(members)):
            nearest, least = 0, distances[row, 0]
            for centre in range(1, len(members)):
                if distances[row, centre] < least:
                    nearest, least = centre, distances[row, centre]
            taken = min(members[nearest], neighbours - found)
            total += taken * least
            found += taken
            if found >= neighbours:
                break
            distances[row, nearest] = math.inf
        result[row] = math.log(1 + total / found)


class Svm(Detector, frozen=True):
    """A one-class SVM, fitted to the cluster centres."""

    gamma: float = Field(gt=0, allow_inf_nan=False)
    weights: StoredArray  # of each centre; 0 unless it is a support vector

    @classmethod
    def fit(cls, rows: EncodedRows, random: Generator) -> Self:
        from sklearn.svm import OneClassSVM

        gamma = 1 / max(float(rows.values.var(axis=0, dtype=np.float64).sum()), 1)
        centres, members = rows.clusters.centres.array.T, rows.clusters.members.array
        svm = OneClassSVM(gamma=gamma, nu=NU).fit(centres, sample_weight=members / members.mean())
        weights = np.zeros(len(members))
        weights[svm.support_] = svm.dual_coef_[0]
        return cls(gamma=gamma, weights=StoredArray.of(weights / weights.sum()))

    def measure(self, rows: EncodedRows) -> Floats:
        result = np.empty(len(rows.values))
        _outside(rows.distances, self.weights.array, self.gamma, result)
        return result

    def suits(self, features: int, clusters: int) -> bool:
        return self.weights.shape == (clusters,) and bool((self.weights.array > 0).any())


@compiled
def _outside(distances: Matrix, weights: Matrix, gamma: float, result: Floats) -> None:
    """The SVM's ranking, worked in logarithms: far out, its own kernel sum rounds to 0."""
    for row in range(distances.shape[0]):
        nearest = math.inf
        for centre in range(len(weights)):
            if weights[centre] > 0:
                nearest = min(nearest, distances[row, centre])
        total = 0.0
        for centre in range(len(weights)):
            if weights[centre] > 0:
                total += weights[centre] * math.exp(gamma * (nearest - distances[row, centre]))
        result[row] = math.log(1 + max(gamma * nearest - math.log(total), 0.0))


class Autoencoder(Detector, frozen=True):
    """Scores a row by how badly a narrow network redraws it."""

    weights: tuple[StoredArray, ...]
    biases: tuple[StoredArray, ...]

    @classmethod
    def fit(cls, rows: EncodedRows, random: Generator) -> Self:
        from sklearn.neural_network import MLPRegressor

        features = rows.values.shape[1]
        network = MLPRegressor(
            hidden_layer_sizes=(WIDE, min(NARROW, max(features // 2, 1)), WIDE),
            batch_size=BATCH,
            learning_rate_init=0.005,
            shuffle=False,
            random_state=random.integers(2**31),
        )
        # A fixed number of draws takes the same time however many rows there are.
        for _ in range(PASSES):
            drawn = random.choice(rows.values, DRAWS)
            network.partial_fit(drawn, drawn if features > 1 else drawn.ravel())
        return cls(
            weights=tuple(StoredArray.of(layer) for layer in network.coefs_),
            biases=tuple(StoredArray.of(layer) for layer in network.intercepts_),
        )

    def measure(self, rows: EncodedRows) -> Floats:
        return log_length(rows.values - self._redraw(rows.values))

    def _redraw(self, values: Matrix) -> Matrix:
        for layer, (weights, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            values = product(np.maximum(values, 0) if layer else values, weights.array) + bias.array
        return values

    def suits(self, features: int, clusters: int) -> bool:
        if not self.biases or any(len(bias.shape) != 1 for bias in self.biases):
            return False
        widths = [features, *(bias.shape[0] for bias in self.biases)]
        shapes = [weights.shape for weights in self.weights]
        return widths[-1] == features and shapes == list(pairwise(widths))


class IsolationForest(Detector, frozen=True):
    """Scores a row by how soon random cuts set it apart.

    Trees are padded to full depth: the root is node 1, and n has children 2n and 2n + 1.
    """

    columns: StoredArray  # trees by nodes
    cuts: StoredArray  # trees by nodes
    depths: StoredArray  # trees by leaves: the cuts it would take to isolate a row there

    @classmethod
    def fit(cls, rows: EncodedRows, random: Generator) -> Self:
        trees = [_grow(rows.values, random) for _ in range(TREES)]
        columns, cuts, depths = (StoredArray.of(part) for part in zip(*trees, strict=True))
        return cls(columns=columns, cuts=cuts, depths=depths)

    def measure(self, rows: EncodedRows) -> Floats:
        total = np.zeros(len(rows.values))
        nodes = np.empty(len(rows.values), dtype=np.uint32)
        columns = self.columns.array.astype(np.uint32)
        _add_depths(rows.values, columns, self.cuts.array, self.depths.array, nodes, total)
        return TIE_BREAK * log_length(rows.values) - total / TREES

    def suits(self, features: int, clusters: int) -> bool:
        shapes = {self.columns.shape, self.cuts.shape, self.depths.shape}
        columns = self.columns.array
        return shapes == {(TREES, LEAVES)} and bool(((columns >= 0) & (columns < features)).all())


def _grow(rows: Matrix, random: Generator) -> tuple[Ints, Floats, Floats]:
    from sklearn.tree import ExtraTreeRegressor

    # These are the trees of scikit-learn's IsolationForest. That class resets the process's
    # warning filters as it fits, which is not safe beside other threads.
    sample = random.choice(rows, min(LEAVES, len(rows)), replace=False)
    grower = ExtraTreeRegressor(
        max_features=1, max_depth=DEPTH, random_state=random.integers(2**31)
    )
    tree = grower.fit(sample, random.random(len(sample))).tree_
    columns, cuts = np.zeros(LEAVES, dtype=np.int64), np.zeros(LEAVES)
    nodes, depths = np.zeros(1, dtype=np.int64), np.zeros(1)
    for _ in range(DEPTH):
        splits = tree.children_left[nodes] >= 0
        level = slice(len(nodes), 2 * len(nodes))
        columns[level] = np.where(splits, tree.feature[nodes], 0)
        cuts[level] = np.where(splits, tree.threshold[nodes], 0)
        children = np.array([tree.children_left[nodes], tree.children_right[nodes]])
        nodes, depths = np.where(splits, children, nodes).T.ravel(), (depths + splits).repeat(2)
    # A leaf that still holds n rows would on average need 2 * (H(n) - 1) more cuts.
    harmonic = digamma(tree.n_node_samples[nodes] + 1) + np.euler_gamma
    return columns, cuts, depths + 2 * (harmonic - 1)


@compiled
def _add_depths(
    rows: Matrix, columns: Places, cuts: Matrix, depths: Matrix, nodes: Places, total: Floats
) -> None:
    # All rows descend a level together, so that the processor need not wait on any one of them.
    for tree in range(len(columns)):
        for row in range(len(rows)):
            nodes[row] = 1
        for _ in range(DEPTH):
            for row in range(len(rows)):
                node = nodes[row]
                nodes[row] = node + node + (rows[row, columns[tree, node]] > cuts[tree, node])
        for row in range(len(rows)):
            total[row] += depths[tree, nodes[row] - LEAVES]
