"""Seeded runs under random faults, each checked against what its job really did."""
