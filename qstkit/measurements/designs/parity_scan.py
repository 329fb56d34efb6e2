"""The settings of a GHZ state's populations and parity oscillation."""

import numpy as np

from qstkit.data.design import Design
from qstkit.kernels.pauli_codes import ROTATIONS, X
from qstkit.validation import require_memory, validate_integer, validate_packed_qubit_count


def design_parity_scan(n: int, phase_count: int | None = None) -> Design:
    """Return the settings for `qstkit.estimate_parity_scan`, as local unitaries.

    Every qubit is measured along ``cos θ X + sin θ Y``, with θ evenly spaced from 0 to π. As many
    rows measure Z…Z, so that the population and the coherence get the same shots.

    Args:
        n: The number of qubits.
        phase_count: The values of θ. The default, n + 1, is the fewest that separate the coherence
            between 0…0 and 1…1 from all others at any phase.

    Returns:
        The design, with ``2·phase_count`` rows.

    Raises:
        DataError: If an argument is out of range.
    """
    n = validate_packed_qubit_count(n)
    count = n + 1 if phase_count is None else validate_integer("phase_count", phase_count, n + 1)
    require_memory(400 * n * count, f"{count:,} phases", "use design_fidelity_settings")
    phases = np.exp(-1j * np.pi * np.arange(count)[:, None, None] / count * [0, 1])
    rows = np.concatenate([np.tile(np.eye(2), (count, 1, 1)), ROTATIONS[X] * phases])
    return Design(None, rows[:, None].repeat(n, axis=1), purpose="observables")
