"""Bilinear logistic regression on 28 × 28 images of ten classes."""

import numpy as np
from scipy.special import log_softmax

from .splits import Examples


class BilinearRegression:
    """Logistic regression in which class j scores an image X by ``tr(U_j X V_j) + b_j``; rank 5."""

    def __init__(self, examples: Examples, seed: int) -> None:
        self.examples, self.size = examples, len(examples.labels)
        factors = np.random.default_rng(seed).uniform(-1, 1, 2800) / np.sqrt(28)
        self.initial_point = np.concatenate([factors, np.zeros(10)], dtype=np.float32)

    @staticmethod
    def _split_vector(x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return U, the transpose of V, and b."""
        return x[:1400].reshape(10, 5, 28), x[1400:2800].reshape(10, 5, 28), x[2800:]

    def compute_scores(self, x: np.ndarray, images: np.ndarray) -> np.ndarray:
        u, v, bias = self._split_vector(x)
        return images.reshape(-1, 784) @ (u.mT @ v).reshape(10, 784).T + bias

    def evaluate_batch(self, x: np.ndarray, indices: np.ndarray) -> tuple[float, np.ndarray]:
        images = self.examples.inputs[indices].reshape(-1, 784)
        label_entries = np.arange(len(indices)), self.examples.labels[indices]
        log_probabilities = log_softmax(self.compute_scores(x, images), axis=1)
        errors = np.exp(log_probabilities)
        errors[label_entries] -= 1
        errors /= len(indices)
        u, v, _ = self._split_vector(x)
        outer = (errors.T @ images).reshape(10, 28, 28)
        gradients = v @ outer.mT, u @ outer, errors.sum(0)
        return -log_probabilities[label_entries].mean(), np.concatenate(gradients, axis=None)
