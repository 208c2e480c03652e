name: modelarts-example
description: A ModelArts boot command, unchanged.
framework: shell
modelarts: true
image: ubuntu:24.04
code: my-code # or obs://BUCKET/my-code
command: bash /home/ma-user/work/my-code/boot.sh
resources: {nodes: 2, time: 10m}
