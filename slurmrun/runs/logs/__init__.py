"""Reading a run's logs and metrics."""
