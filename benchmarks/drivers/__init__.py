"""What a user of each peer would write. They run in the peer's own environment, and import nothing of ours."""
