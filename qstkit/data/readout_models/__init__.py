"""Models of the confusion matrix ``M[observed][prepared]`` of all measured qubits."""

from qstkit.data.readout_models.base import ReadoutModel
from qstkit.data.readout_models.flip_patterns import FlipPatternReadoutModel
from qstkit.data.readout_models.full import FullReadoutModel
from qstkit.data.readout_models.inferred import InferredReadoutModel
from qstkit.data.readout_models.pairwise import PairwiseReadoutModel
from qstkit.data.readout_models.per_qubit import PerQubitReadoutModel
from qstkit.data.readout_models.selection import select_readout_model

MODELS_BY_NAME: dict[str, type[ReadoutModel]] = {
    PerQubitReadoutModel.name: PerQubitReadoutModel,
    PairwiseReadoutModel.name: PairwiseReadoutModel,
    FlipPatternReadoutModel.name: FlipPatternReadoutModel,
    FullReadoutModel.name: FullReadoutModel,
    InferredReadoutModel.name: InferredReadoutModel,
}

__all__ = [
    "MODELS_BY_NAME",
    "FlipPatternReadoutModel",
    "FullReadoutModel",
    "InferredReadoutModel",
    "PairwiseReadoutModel",
    "PerQubitReadoutModel",
    "ReadoutModel",
    "select_readout_model",
]
