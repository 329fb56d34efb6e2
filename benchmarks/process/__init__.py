"""Process tomography: speed and accuracy against Qiskit Experiments, and coverage."""
