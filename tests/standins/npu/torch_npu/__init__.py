"""Stands in for torch_npu, so that the real MindSpeed-LLM runs on CPUs.

Devices become the CPU, HCCL becomes gloo, and fused kernels become plain torch. So it shows what MindSpeed does with
our arguments and files, and nothing about NPUs.
"""

import os
import tempfile
from unittest import mock

from torch_npu import collectives, devices, kernels, placeholders

__version__ = "2.7.1"

os.environ.setdefault("ASCEND_HOME_PATH", tempfile.gettempdir())
placeholders.install()
npu = devices.install()
collectives.install()
kernels.install()


def __getattr__(name):
    if name.startswith("__"):
        raise AttributeError(name)
    return kernels.find(name) if name.startswith("npu_") else mock.MagicMock(name=name)
