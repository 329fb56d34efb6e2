"""The result of process tomography, and its summary."""
