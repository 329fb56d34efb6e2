"""States to prepare, the states that circuits prepare, and the basis-change template."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
