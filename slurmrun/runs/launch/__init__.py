"""Launching and resuming runs."""
