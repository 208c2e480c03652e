"""What a run has measured: its trainer's steps, and samples of its devices and hosts."""
