"""Add up 1 to N, with one number on each rank."""

import os

from mpi4py import MPI

world = MPI.COMM_WORLD
total = world.allreduce(world.rank + 1)
print(f"rank {world.rank} of {world.size} on node {os.environ['SLURMRUN_NODE_RANK']}: sum {total}")
