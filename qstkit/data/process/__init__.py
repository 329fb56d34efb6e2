"""The data of process tomography, and the model of their preparation and readout errors."""
