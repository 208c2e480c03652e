"""Preflight: what can be known to be wrong before the job waits in the queue."""
