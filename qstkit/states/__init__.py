"""State models. Importing a `StateModel` here registers its kind."""

from qstkit.states.base import StateModel as StateModel
from qstkit.states.base import get_state_type as get_state_type
from qstkit.states.channel import ChannelState as ChannelState
from qstkit.states.low_rank import LowRankState as LowRankState
from qstkit.states.stabilizer import StabilizerState as StabilizerState
from qstkit.states.tensor_network import TensorNetworkState as TensorNetworkState
