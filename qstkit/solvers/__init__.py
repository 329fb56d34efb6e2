"""Tomography solvers, as frozen values for `qstkit.reconstruct`, and the optimizers under them."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
