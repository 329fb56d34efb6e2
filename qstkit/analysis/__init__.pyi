from .comparison import Comparison as Comparison
from .comparison import compare_states as compare_states
from .fitting import reconstruct as reconstruct
from .reconstruction import Reconstruction as Reconstruction
from .result import FitResult as FitResult
from .tables import EstimateTable as EstimateTable
from .tables import tabulate_estimates as tabulate_estimates
