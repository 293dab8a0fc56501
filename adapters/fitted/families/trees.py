"""Exact Shapley values of LightGBM's trees against given baselines: interventional TreeSHAP.

A row that mixes a forecast's features with a baseline's reaches a leaf if it takes from the one
every feature on which the other turns away from the leaf's path. The Shapley values of that game
have a closed form, and add up over leaves. The `shap` package gives the same numbers, but takes
longer to load the trees than this takes to explain them, and refuses categorical splits.
"""

import re
from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from scipy.special import beta

_SUMS_LEAVES = re.compile(r"^objective=(regression|regression_l1|huber|fair|quantile|mape)$", re.M)
_MOST_LEAVES = 2**20
_MOST_SLOTS = 63  # the bits of a mask
_CATEGORICAL, _DEFAULT_LEFT = 1, 2  # bits of a node's `decision_type`
_ZERO_IS_MISSING, _NAN_IS_MISSING = 1, 2  # its next two bits
# At [a, b]: the chance that a feature is the last of its `a` in a random order, with `b` to follow.
_WEIGHTS = beta(np.arange(_MOST_SLOTS + 1)[:, None], np.arange(_MOST_SLOTS + 1) + 1)


class Trees:
    """The trees of some boosters in flat arrays: every inner node, then every leaf.

    The distinct features along a path are its *slots*, and a set of slots is a bit mask.

    Parameters
    ----------
    texts
        Each booster's `model_to_string()`.
    """

    def __init__(self, texts: Sequence[str]) -> None:
        # A tree of one leaf is a constant, and has no splits.
        trees = [
            (output, dict(line.split("=", 1) for line in tree.split("\n\n")[0].split("\n")[1:]))
            for output, text in enumerate(texts)
            for tree in text.split("\nTree=")[1:]
            if "\nnum_leaves=1\n" not in tree
        ]

        def column(name: str, dtype: type = int) -> np.ndarray:
            return np.fromstring(" ".join(tree.get(name, "") for _, tree in trees), dtype, sep=" ")

        leaves = column("num_leaves")
        self.outputs, self.value = len(texts), column("leaf_value", float)
        self.output = np.repeat([output for output, _ in trees], leaves).astype(int)
        self.feature, self.threshold = column("split_feature"), column("threshold", float)
        self.decision, tree_of = (
            column("decision_type"),
            np.repeat(np.arange(len(trees)), leaves - 1),
        )

        roots, first_leaf = _starts(leaves - 1), len(self.feature) + _starts(leaves)
        local = np.stack([column("left_child"), column("right_child")])  # leaf i is written ~i
        self.children = np.where(local < 0, first_leaf[tree_of] + ~local, roots[tree_of] + local)

        # A categorical node's threshold picks a run of 32-bit words: the codes that go left.
        sets, bounds = column("num_cat"), column("cat_boundaries")
        self.coded = np.flatnonzero(self.decision & _CATEGORICAL)
        counts, owner = np.where(sets > 0, sets + 1, 0), tree_of[self.coded]
        words = np.array([len(tree.get("cat_threshold", "").split()) for _, tree in trees], int)
        at = _starts(counts)[owner] + self.threshold[self.coded].astype(int)
        self.words, self.first_word = column("cat_threshold"), _starts(words)[owner] + bounds[at]
        self.word_count = bounds[at + 1] - bounds[at]
        self._find_slots(roots)

    def shapley(self, row: np.ndarray, baselines: np.ndarray) -> np.ndarray:
        """Return ``(outputs, features)``, averaged over ``(baselines, features)``."""
        own, total = self._misses(row), np.zeros(self.outputs * len(row))
        for baseline in baselines:
            other = self._misses(baseline)
            leaves = np.flatnonzero(((own & other) == 0) & ((own | other) != 0))
            # A leaf needs from the row the slots that the baseline misses, and the reverse.
            sides = [_members(mask[leaves]) for mask in (other, own)]
            sizes = [np.bincount(owners, minlength=len(leaves)) for owners, _ in sides]
            for sign, (owners, slots), size, rest in zip(
                (1, -1), sides, sizes, sizes[::-1], strict=True
            ):
                leaf = leaves[owners]
                shares = sign * self.value[leaf] * _WEIGHTS[size[owners], rest[owners]]
                places = self.output[leaf] * len(row) + self.slots[leaf, slots]
                total += np.bincount(places, shares, len(total))
        return total.reshape(self.outputs, -1) / len(baselines)

    def _find_slots(self, roots: np.ndarray) -> None:
        """Walk down all trees at once, noting each level's nodes and each leaf's slots."""
        self.levels: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
        inner, found = len(self.feature), []
        nodes, paths = roots, np.full((len(roots), 1), -1, np.int32)
        while len(nodes):
            if (paths[:, -1] >= 0).any():
                paths = np.pad(paths, [(0, 0), (0, 1)], constant_values=-1)
            slot = ((paths == self.feature[nodes, None]) | (paths < 0)).argmax(axis=1)
            paths[np.arange(len(nodes)), slot] = self.feature[nodes]
            self.levels.append((nodes, self.children[:, nodes], 1 << slot))
            below, paths = self.children[:, nodes].ravel(), np.concatenate([paths, paths])
            found.append((below[below >= inner] - inner, paths[below >= inner]))
            nodes, paths = below[below < inner], paths[below < inner]
        self.slots = np.zeros((len(self.value), paths.shape[1]), np.int32)
        for leaves, own in found:
            self.slots[leaves, : own.shape[1]] = own

    def _misses(self, row: np.ndarray) -> np.ndarray:
        """Return, for each leaf, the slots at which a row turns away from its path."""
        left = self._goes_left(row)
        masks = np.zeros(len(left) + len(self.value), np.int64)
        for nodes, children, bits in self.levels:
            above, away = masks[nodes], bits * left[nodes]
            masks[children[0]], masks[children[1]] = above | (bits ^ away), above | away
        return masks[len(left) :]

    def _goes_left(self, row: np.ndarray) -> np.ndarray:
        values, rule = np.nan_to_num(row)[self.feature], self.decision >> 2
        gaps = np.isnan(row)[self.feature]
        missing = (gaps & (rule == _NAN_IS_MISSING)) | ((values == 0) & (rule == _ZERO_IS_MISSING))
        left = np.where(missing, (self.decision & _DEFAULT_LEFT) > 0, values <= self.threshold)
        word, bit = np.divmod(values[self.coded].astype(int), 32)
        known = ~gaps[self.coded] & (word >= 0) & (word < self.word_count)
        left[self.coded] = known & (self.words[self.first_word + word * known] >> bit & 1 > 0)
        return left


# By first booster and number of boosters. A new fit makes new boosters.
_READ: WeakKeyDictionary[Any, dict[int, Trees | None]] = WeakKeyDictionary()


def read_trees(estimators: Sequence[Any]) -> Trees | None:
    """Return the trees of LightGBM estimators, unless one is anything else than a sum of leaves."""
    if {type(one).__name__ for one in estimators} != {"LGBMRegressor"}:  # an optional package
        return None
    known = _READ.setdefault(estimators[0].booster_, {})
    if len(estimators) not in known:
        known[len(estimators)] = _parse([one.booster_.model_to_string() for one in estimators])
    return known[len(estimators)]


def _parse(texts: list[str]) -> Trees | None:
    for text in texts:
        if not _SUMS_LEAVES.search(text) or "\naverage_output" in text or "is_linear=1" in text:
            return None
    leaves = [int(count) for text in texts for count in re.findall(r"\nnum_leaves=(\d+)", text)]
    if sum(leaves) > _MOST_LEAVES or max(leaves, default=1) == 1:
        return None
    trees = Trees(texts)
    return trees if trees.slots.shape[1] <= _MOST_SLOTS else None


def _starts(sizes: np.ndarray) -> np.ndarray:
    return sizes.cumsum() - sizes


def _members(masks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the index of the mask and the slot, for each bit that is set."""
    index, pieces = np.arange(len(masks)), [np.empty((2, 0), int)]
    while len(index := index[masks != 0]):
        masks = masks[masks != 0]
        lowest = masks & -masks
        pieces.append(np.stack([index, np.frexp(lowest)[1] - 1]))
        masks = masks ^ lowest
    owners, slots = np.concatenate(pieces, axis=1)
    return owners, slots
