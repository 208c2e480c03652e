"""Runs on a cluster: launching, tracking, reading and removing them."""
