from .lbfgs import LBFGS as LBFGS
from .loop import Run as Run
from .minimization import minimize as minimize
from .nesterov import Nesterov as Nesterov
from .objective import Method as Method
from .problems import FiniteSum as FiniteSum
from .problems import Problem as Problem
from .problems import Smooth as Smooth
