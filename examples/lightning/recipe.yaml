name: lightning-example
description: Fits a line with Lightning's DDP, and resumes from its last checkpoint after a restart.
framework: lightning
command: train.py
args: {epochs: 3}
code: .
resources: {nodes: 2, time: 10m} # add `devices: 8` for a process on each
