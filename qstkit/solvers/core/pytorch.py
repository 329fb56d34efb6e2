"""A PyTorch module as a problem over one flat vector. Only this module requires PyTorch."""

from __future__ import annotations

import math
import weakref
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from .arrays import create_accumulator, from_host, to_host, view_as_real, view_like
from .problems import FiniteSum

if TYPE_CHECKING:
    from torch import Tensor
    from torch.nn import Module


class _ModuleBuffers:
    """The `Buffers` of a module: those in its ``state_dict``."""

    def __init__(self, module: Module) -> None:
        persistent_names = module.state_dict().keys()
        # A module may rebind a buffer in its forward pass, so tensors are looked up on each use.
        self._locations = [
            (module.get_submodule(name.rpartition(".")[0]), name.rpartition(".")[2])
            for name, _ in module.named_buffers()
            if name in persistent_names
        ]
        self._sizes = [t.numel() * (1 + t.is_complex()) for t in self._get_tensors()]
        self.size = sum(self._sizes)
        self.commit_update()

    def _get_tensors(self) -> list[Tensor]:
        return [getattr(owner, name).detach() for owner, name in self._locations]

    def read_values(self) -> np.ndarray:
        """Return a float64 copy of the values, of shape (size,)."""
        tensors = self._get_tensors()
        values = create_accumulator(self.size, tensors[0])  # One transfer from a GPU, for all.
        for tensor, part in zip(tensors, values.split(self._sizes), strict=True):
            part.copy_(view_as_real(tensor) if tensor.is_complex() else tensor.ravel())
        return to_host(values).astype(float, copy=False)

    def write_values(self, values: np.ndarray) -> None:
        """Replace the values, rounding those of integer buffers."""
        tensors = self._get_tensors()
        parts = from_host(values, create_accumulator(0, tensors[0])).split(self._sizes)
        for tensor, part in zip(tensors, parts, strict=True):
            is_integer = not (tensor.is_floating_point() or tensor.is_complex())
            part = part.round() if is_integer else part
            tensor.copy_(view_like(part.to(tensor.real.dtype, copy=True), tensor))
        self.commit_update()

    def commit_update(self) -> None:
        """Save the values that `revert_update` restores."""
        self._committed = [tensor.clone() for tensor in self._get_tensors()]

    def revert_update(self) -> None:
        """Undo the forward passes since the last `commit_update`."""
        for tensor, committed in zip(self._get_tensors(), self._committed, strict=True):
            tensor.copy_(committed)


@dataclass(frozen=True)
class _ModuleProblem(FiniteSum):
    buffers: _ModuleBuffers | None = None
    returns_new_gradients = True  # See `Objective.get_reusable_buffer`.


class TorchModel:
    """Evaluates a PyTorch module at a flat vector of its trainable parameters, without copying.

    Move the module to its device first. The vector, the gradients and the federated averages then
    stay on that device.

    Δ-SGD, SPPAM and line searches evaluate a minibatch several times. These evaluations use the
    same random numbers from PyTorch's generators, and so the same dropout mask, and only the last
    one updates the module's buffers, such as the running statistics of batch normalization.
    Buffers are not part of the vector: they stay in the module, and `federate` averages them.

    Args:
        module: A ``torch.nn.Module`` whose trainable parameters have one dtype and one device.

    Attributes:
        module: The module.

    Raises:
        ValueError: If ``module`` has no trainable parameters, or they differ in dtype or device.
    """

    def __init__(self, module: Module) -> None:
        import torch

        self.module = module
        self._torch = torch
        self._parameters = [p for p in module.parameters() if p.requires_grad]
        formats = sorted({f"{p.dtype} on {p.device}" for p in self._parameters})
        if len(formats) != 1:
            raise ValueError(
                "module must have trainable parameters of one dtype on one device, "
                f"got {', '.join(formats) or 'none'}"
            )
        self._sizes = [p.numel() for p in self._parameters]
        self._buffers = _ModuleBuffers(module)
        self._free_memory: deque[np.ndarray] = deque(maxlen=4)
        self._indices: np.ndarray | None = None
        self._rng_states: list[Tensor] = []

    def vector(self) -> Tensor:
        """Copy the trainable parameters into one vector, to use as ``x0``.

        Returns:
            A tensor of shape (parameter_count,), on the module's device.
        """
        return self._torch.cat([p.detach().reshape(-1) for p in self._parameters])

    def split_vector(self, x: Tensor) -> list[Tensor]:
        """Split a vector into the trainable parameters.

        Args:
            x: A tensor of shape (parameter_count,).

        Returns:
            Views of ``x`` with the parameters' shapes, in the order of ``module.parameters()``.

        Raises:
            ValueError: If ``x`` has another shape, or is not on the module's device.
        """
        if x.shape != (sum(self._sizes),):
            raise ValueError(f"x must have shape {(sum(self._sizes),)}, got {tuple(x.shape)}")
        if x.device != (device := self._parameters[0].device):
            raise ValueError(
                f"x must be a tensor on the module's device {device}, got {x.device!r}"
            )
        parts = x.split(self._sizes)
        return [part.view(p.shape) for part, p in zip(parts, self._parameters, strict=True)]

    def at(self, x: Tensor) -> Module:
        """Make the module's trainable parameters views of a vector.

        Args:
            x: A tensor of shape (parameter_count,), such as `Run.x`.

        Returns:
            The module, with its current buffers. It is not a copy.

        Raises:
            ValueError: If ``x`` has another shape, or is not on the module's device.
        """
        for parameter, part in zip(self._parameters, self.split_vector(x), strict=True):
            parameter.data = part
        return self.module

    def problem(self, loss: Callable[[Module, np.ndarray], Tensor], size: int) -> FiniteSum:
        """Create a problem whose gradients come from autograd.

        Args:
            loss: ``loss(module, indices)`` returns the mean loss, as a scalar tensor, of the terms
                in a NumPy array of shape (batch_size,).
            size: The number of terms.

        Returns:
            The problem, for `minimize` or as a client of `federate`.

        Raises:
            ValueError: If ``size`` is not a positive integer.
        """

        def evaluate_batch(x: Tensor, indices: np.ndarray) -> tuple[float, Tensor]:
            if indices is self._indices:
                self._restore_state(x)
            else:
                self._indices = indices
                self._save_state(x)
            output = loss(self.at(x), indices)
            parts = self._torch.autograd.grad(output, self._parameters, materialize_grads=True)
            flat_parts = [part.reshape(-1) for part in parts]
            gradient = self._torch.cat(flat_parts, out=self._allocate_like(x))
            if not math.isfinite(value := output.item()):
                self._buffers.revert_update()
            return value, gradient

        buffers = self._buffers if self._buffers.size else None
        return _ModuleProblem(evaluate_batch, size, buffers=buffers)

    def _save_state(self, x: Tensor) -> None:
        """Save the buffers, and the generator states of the CPU and of the device of ``x``."""
        self._buffers.commit_update()
        self._rng_states = [self._torch.get_rng_state()]
        if x.device.type != "cpu":
            self._rng_states.append(self._torch.get_device_module(x.device).get_rng_state(x.device))

    def _restore_state(self, x: Tensor) -> None:
        self._buffers.revert_update()
        self._torch.set_rng_state(self._rng_states[0])
        if x.device.type != "cpu":
            self._torch.get_device_module(x.device).set_rng_state(self._rng_states[1], x.device)

    def _allocate_like(self, x: Tensor) -> Tensor:
        """Return an uninitialized vector, reusing the memory of an unreferenced one if possible.

        PyTorch caches only GPU memory. New host memory costs a page fault for every 4 kB.
        """
        torch, free_memory = self._torch, self._free_memory
        if x.device.type != "cpu":
            return torch.empty_like(x)
        memory = free_memory.pop() if free_memory else torch.empty_like(x).view(torch.uint8).numpy()
        view = memory.view()  # It stays alive while any tensor shares the memory.
        weakref.finalize(view, free_memory.append, memory)
        return torch.from_numpy(view).view(x.dtype)
