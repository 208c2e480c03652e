name: qwen3-tiny
description: A small Qwen3 learns a generated language on two CPU nodes
framework: torchrun
code: demo
command: train.py
resources: {nodes: 2, devices: 0, cpus: 1, memory: 2G, time: 15m}
checkpoints: {every: 20, keep: 2}
stages:
  export: {command: python3 export.py, after: train}
