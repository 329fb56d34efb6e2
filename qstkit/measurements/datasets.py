"""The data types that `qstkit.measurements` exports beside its own names."""

from qstkit.data import CalibrationCounts as CalibrationCounts
from qstkit.data import Counts as Counts
from qstkit.data import Design as Design
from qstkit.data import Expectations as Expectations
from qstkit.data import ExpectationTable as ExpectationTable
from qstkit.data import Origin as Origin
from qstkit.data import Paulis as Paulis
from qstkit.data import Projections as Projections
from qstkit.data import Readout as Readout
from qstkit.data import ReadoutModel as ReadoutModel
from qstkit.data import ShotTable as ShotTable
from qstkit.data.counts_list import CountsList as CountsList
