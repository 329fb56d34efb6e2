from .counts import Counts as Counts
from .expectations import Expectations as Expectations
from .origin import Origin as Origin
from .paulis import Paulis as Paulis
from .projections import Projections as Projections
from .readout import Readout as Readout
