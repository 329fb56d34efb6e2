"""Runs on IBM's service: planned, split into jobs, and recorded so that none is lost."""
