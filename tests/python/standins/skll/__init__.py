"""As much of SKLL as Kilter touches. The real one needs NumPy 1, and tests/rsmtool has it."""

from types import SimpleNamespace

import numpy as np


class Selector:
    def __init__(self, kept):
        self.kept = kept

    def get_support(self, indices):
        return self.kept


class Line:
    """A learner's model that needs no scikit-learn, and so loads quickly."""

    def __init__(self, weights, intercept):
        self.weights, self.intercept = weights, intercept

    def predict(self, rows):
        return rows @ self.weights + self.intercept


class Learner:
    probability = False

    def __init__(self, names, model, kept=None, scaler=None):
        self.feat_vectorizer = SimpleNamespace(feature_names_=sorted(names))
        self.feat_selector = Selector(list(range(len(names))) if kept is None else kept)
        self.model, self.scaler = model, scaler

    def predict(self, examples, class_labels=True):
        names = self.feat_vectorizer.feature_names_
        rows = np.array([[row[name] for name in names] for row in examples])[:, self.feat_selector.kept]
        return self.model.predict(self.scaler.transform(rows) if self.scaler else rows)
