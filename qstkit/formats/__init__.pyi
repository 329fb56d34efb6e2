from .companions import load_readout as load_readout
from .companions import load_target as load_target
from .exporting import export as export
from .inspection import Inspection as Inspection
from .inspection import inspect as inspect
from .loading import load as load
from .shards import load_part as load_part
