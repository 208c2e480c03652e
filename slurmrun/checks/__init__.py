"""Preflight: finds mistakes before the job waits in the queue."""
