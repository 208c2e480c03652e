"""A run's state and history, and why it failed."""
