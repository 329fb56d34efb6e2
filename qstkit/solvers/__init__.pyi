from . import core as core
from .asynchronous import AsynchronousSFGD as AsynchronousSFGD
from .base import Solver as Solver
from .linear_inversion import LinearInversion as LinearInversion
from .local_sfgd import LocalSFGD as LocalSFGD
from .maximum_likelihood import Auto as Auto
from .maximum_likelihood import MaximumLikelihood as MaximumLikelihood
from .mifgd import MiFGD as MiFGD
