"""Estimates and the goodness of fit of a tensor network."""
