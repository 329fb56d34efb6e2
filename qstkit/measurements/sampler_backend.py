"""Any `BaseSamplerV2`, in the form of a backend."""

from typing import NoReturn

from qiskit.circuit import (
    BreakLoopOp,
    ContinueLoopOp,
    ForLoopOp,
    IfElseOp,
    SwitchCaseOp,
    WhileLoopOp,
)
from qiskit.circuit.library import get_standard_gate_name_mapping
from qiskit.primitives import BaseSamplerV2
from qiskit.providers import BackendV2, Options
from qiskit.transpiler import Target

from qstkit.validation import MAX_PACKED_QUBITS

_CONTROL_FLOW = {
    "if_else": IfElseOp,
    "switch_case": SwitchCaseOp,
    "for_loop": ForLoopOp,
    "while_loop": WhileLoopOp,
    "break_loop": BreakLoopOp,
    "continue_loop": ContinueLoopOp,
}


class SamplerBackend(BackendV2):
    """A sampler with the target and the limits of its ``backend``, if it has that attribute.

    Without one, the target has every standard instruction on any qubits.

    Attributes:
        sampler: Runs the PUBs.
        device: The sampler's backend, or None.
    """

    def __init__(self, sampler: BaseSamplerV2) -> None:
        device = getattr(sampler, "backend", None)
        device = device() if callable(device) else device
        self.sampler, self.device = sampler, device if isinstance(device, BackendV2) else None
        super().__init__(name=self.device.name if self.device else type(sampler).__name__)
        self._target = self.device.target if self.device else _create_universal_target()

    @property
    def target(self) -> Target:
        """The instructions that the sampler accepts."""
        return self._target

    @property
    def max_circuits(self) -> int | None:
        """The limit of `device`."""
        return self.device.max_circuits if self.device else None

    @property
    def has_fixed_seed(self) -> bool:
        """Whether the sampler has an integer ``seed``, as simulators do."""
        return isinstance(getattr(self.sampler, "seed", None), int)

    @classmethod
    def _default_options(cls) -> Options:
        return Options()

    def run(self, run_input: object, **options: object) -> NoReturn:
        """Raise `NotImplementedError`, since jobs go to `sampler`."""
        raise NotImplementedError("a SamplerBackend runs PUBs through its sampler attribute")


def _create_universal_target() -> Target:
    target = Target(num_qubits=MAX_PACKED_QUBITS)
    for name, operation in {**get_standard_gate_name_mapping(), **_CONTROL_FLOW}.items():
        target.add_instruction(operation, name=name)
    return target
