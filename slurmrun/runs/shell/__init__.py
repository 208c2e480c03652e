"""Terminals and forwarded ports beside a running job."""
