name: mpi-example
description: An all-reduce with mpi4py.
framework: mpi
command: python3 allreduce.py
code: .
resources: {nodes: 2, time: 10m} # add `devices: 8` for a rank on each
