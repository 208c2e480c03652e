name: tensorflow-example
description: Fits a line with MultiWorkerMirroredStrategy.
framework: tensorflow
command: python3 train.py
code: .
resources: {nodes: 2, time: 10m}
