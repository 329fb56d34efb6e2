"""Datasets, readout models and Pauli labels. Importing a `Dataset` here registers its kind."""

from qstkit.data.base import Dataset as Dataset
from qstkit.data.base import get_dataset_type as get_dataset_type
from qstkit.data.calibration import CalibrationCounts as CalibrationCounts
from qstkit.data.counts import Counts as Counts
from qstkit.data.counts_list import CountsList as CountsList
from qstkit.data.design import Design as Design
from qstkit.data.effect_counts import EffectCounts as EffectCounts
from qstkit.data.expectations import Expectations as Expectations
from qstkit.data.ket_projections import KetProjections as KetProjections
from qstkit.data.origin import Origin as Origin
from qstkit.data.packed_counts import PackedCounts as PackedCounts
from qstkit.data.paulis import Paulis as Paulis
from qstkit.data.process.counts import ProcessCounts as ProcessCounts
from qstkit.data.projections import Projections as Projections
from qstkit.data.projector_data import ProjectorData as ProjectorData
from qstkit.data.readout import Readout as Readout
from qstkit.data.readout_models import ReadoutModel as ReadoutModel
from qstkit.data.shot_table import ShotTable as ShotTable
from qstkit.data.table import ExpectationTable as ExpectationTable
