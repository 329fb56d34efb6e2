from .analysis import StateTomographyAnalysis as StateTomographyAnalysis
from .fitter import Fitter as Fitter
from .process_analysis import ProcessTomographyAnalysis as ProcessTomographyAnalysis
from .process_tomography import MitigatedProcessTomography as MitigatedProcessTomography
from .process_tomography import ProcessTomography as ProcessTomography
from .reading import read_counts as read_counts
from .tomography import MitigatedStateTomography as MitigatedStateTomography
from .tomography import StateTomography as StateTomography
