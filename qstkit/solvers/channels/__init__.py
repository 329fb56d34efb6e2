"""The solvers of state tomography, applied to the Choi state of a channel."""

from qstkit.solvers.channels import parametrization as parametrization
