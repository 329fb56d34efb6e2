"""Products with a distributed back-projection Y, at half the messages of one call for each."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from qstkit.kernels import Array, to_host
from qstkit.likelihoods import FactorLikelihood

#: Above this dimension a product takes longer than its messages, so a wasted one costs more.
MAX_LATENCY_BOUND_DIMENSION = 2**12
# A vector is in the span of the known ones if its remainder has at most this relative norm.
_SPAN_TOLERANCE = 1e-4


def create_krylov_operator(likelihood: FactorLikelihood) -> Callable[[Array], Array]:
    """Return ``likelihood.apply_backprojection``, for the vectors of a Krylov method.

    On several ranks, one call from rank 0 computes both Yv and Y²v. The next Krylov vector is in
    the span of the earlier ones and Yv, so its product follows by linearity, without a message.
    """
    if likelihood.group.size == 1 or likelihood.d > MAX_LATENCY_BOUND_DIMENSION:
        return likelihood.apply_backprojection
    basis = images = np.zeros((likelihood.d, 0), complex)

    def record_product(vectors: NDArray[np.complex128], product: NDArray[np.complex128]) -> None:
        nonlocal basis, images
        coordinates = basis.conj().T @ vectors
        left, values, right = np.linalg.svd(vectors - basis @ coordinates, full_matrices=False)
        is_new = values > _SPAN_TOLERANCE * np.linalg.norm(vectors)
        transform = right[is_new].conj().T / values[is_new]
        images = np.hstack([images, (product - images @ coordinates) @ transform])
        basis = np.hstack([basis, left[:, is_new]])

    def apply_backprojection(vectors: Array) -> Array:
        block = to_host(vectors).astype(complex)
        coordinates = basis.conj().T @ block
        if np.linalg.norm(block - basis @ coordinates) <= _SPAN_TOLERANCE * np.linalg.norm(block):
            return likelihood.context.as_factor(images @ coordinates)
        if block.shape[1] == likelihood.d:
            return likelihood.apply_backprojection(vectors)
        products = likelihood.call_on_all_ranks(_apply_twice, vectors)
        first, second = (to_host(product).astype(complex) for product in products)
        record_product(block, first)
        record_product(first, second)
        return products[0]

    return apply_backprojection


def _apply_twice(likelihood: FactorLikelihood, vectors: Array) -> tuple[Array, Array]:
    product = likelihood.apply_backprojection(vectors)
    return product, likelihood.apply_backprojection(product)
