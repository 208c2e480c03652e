"""Modules of Huawei's that MindSpeed imports, but does not need on the paths that the tests take."""

import importlib.machinery
import sys
import types
from unittest import mock


class Placeholder(types.ModuleType):
    __path__ = ()

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        setattr(self, name, mock.MagicMock(name=f"{self.__name__}.{name}"))
        return getattr(self, name)


class Importer:
    def find_spec(self, name, path=None, target=None):
        if name.partition(".")[0] in ("acl", "torchair", "torch_npu"):
            return importlib.machinery.ModuleSpec(name, self, is_package=True)
        return None

    def create_module(self, spec):
        return Placeholder(spec.name)

    def exec_module(self, module):
        pass


def install():
    sys.meta_path.append(Importer())
