"""Runs that estimate a fidelity to a stated precision."""
