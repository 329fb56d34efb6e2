"""Estimates of a channel's properties, which are linear in the counts wherever possible."""
