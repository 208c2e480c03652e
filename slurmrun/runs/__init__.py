"""Launches, tracks, reads and removes runs on a cluster."""
