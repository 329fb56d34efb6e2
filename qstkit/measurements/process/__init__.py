"""Runs that measure a process: their design, their request, and their result."""
