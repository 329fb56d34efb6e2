"""The smallest probabilities of a chain that single precision resolves."""

#: Added to the probability of each outcome of a window, of which rounding errors are 3e-8.
MIN_CELL_PROBABILITY = 2e-7
#: For the outcomes of a block, given the earlier outcomes of the shot.
MIN_BLOCK_PROBABILITY = 1e-12
