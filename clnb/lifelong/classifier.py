"""The classifier that grows, as a scikit-learn estimator on vectors."""

from typing import Any, Self

import numpy as np

from clnb.errors import unknown
from clnb.extras import require
from clnb.lifelong import cross_validation
from clnb.lifelong.arranging import merged
from clnb.lifelong.head import Head

require("sklearn", "vectors")
from sklearn.base import BaseEstimator, ClassifierMixin  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets, unique_labels  # noqa: E402
from sklearn.utils.validation import check_is_fitted, validate_data  # noqa: E402


class GrowingClassifier(ClassifierMixin, BaseEstimator):
    """Learns new classes, and more of known ones, as well as if all had come at once.

    It keeps the vectors, and fits itself anew at the first question after a change. So their order
    leaves no trace, and nor does a removed class. It has no settings: cross-validation weighs a
    linear discriminant, a logistic regression and the nearest neighbours. Every class counts the
    same, whatever its size.

    Attributes:
        classes_: the labels, sorted.
        left_out_: the true label and the answer of each sample that cross-validation scored.
    """

    classes_: np.ndarray

    def fit(self, X: Any, y: Any) -> Self:
        """Learn these samples, and forget any others."""
        X, y = validate_data(self, X, y, dtype=np.float32, copy=True)
        check_classification_targets(y)
        self._learn(X, y.copy(), np.zeros(len(y), int))._solved()
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Learn these samples too. A new label may come at any call, so `classes` is not needed."""
        if not hasattr(self, "classes_"):
            return self.fit(X, y)
        X, y = validate_data(self, X, y, dtype=np.float32, reset=False)
        unique_labels(self.classes_, y)  # it refuses numbers among names, and fractions
        parts = np.pad(self._parts, (0, len(y)))
        return self._learn(np.concatenate([self._X, X]), np.concatenate([self._y, y]), parts)

    def remove(self, label: Any) -> Self:
        """Become what it would be had it never learned this class."""
        if (kept := ~self._rows(label)).any():
            return self._learn(self._X[kept], self._y[kept], self._parts[kept])
        self.__dict__.clear()
        return self

    def merge(self, label: Any, into: Any) -> Self:
        """Make two classes one, whose probability is the sum of theirs."""
        source, target = self._rows(label), self._rows(into)
        y, parts = self._y.copy(), self._parts.copy()
        y[source] = into
        parts[source], parts[target] = merged(parts[source], parts[target])
        return self._learn(self._X, y, parts)

    def _rows(self, label: Any) -> np.ndarray:
        check_is_fitted(self)
        if label not in self.classes_.tolist():
            raise unknown("class", label, map(str, self.classes_))
        return self._y == label

    def _learn(self, X: np.ndarray, y: np.ndarray, parts: np.ndarray) -> Self:
        self.classes_, self._X, self._y, self._parts = np.unique(y), X, y, parts
        self._solution: tuple[Head, np.ndarray, np.ndarray] | None = None
        return self

    def _solved(self) -> tuple[Head, np.ndarray, np.ndarray]:
        check_is_fitted(self)
        if self._solution is None:
            numbers = np.searchsorted(self.classes_, self._y)
            self._solution = cross_validation.fit(self._X, numbers, self._parts)
        return self._solution

    @property
    def left_out_(self) -> tuple[np.ndarray, np.ndarray]:
        _, truth, answers = self._solved()
        return self.classes_[truth], self.classes_[answers]

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class of each sample."""
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]

    def predict_proba(self, X: Any) -> np.ndarray:
        """The chance of each of `classes_`, if the sample is of a known class."""
        return self._answer(X)[0]

    def novelty(self, X: Any) -> np.ndarray:
        """How far each sample is from every class. About 5% of known classes' are above 1."""
        return self._answer(X)[1]

    def _answer(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        head, *_ = self._solved()
        return head.answer(validate_data(self, X, dtype=np.float64, reset=False))
