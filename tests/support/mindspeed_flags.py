"""python mindspeed_flags.py PROGRAM: print, as JSON, the flags that a program in this MindSpeed-LLM checkout takes."""

import argparse
import json
import os
import runpy
import sys

sys.argv = sys.argv[1:]
sys.path[0] = os.getcwd()
parse = argparse.ArgumentParser.parse_known_args


def print_flags(parser, *args, **kwargs):
    # MindSpeed first reads a few flags with parsers of its own, which have no --load or --input.
    if not parser._option_string_actions.keys() & {"--load", "--load-dir", "--input"}:
        return parse(parser, *args, **kwargs)
    print(json.dumps(sorted(parser._option_string_actions.keys() - {"-h", "--help"})), flush=True)
    os._exit(0)


argparse.ArgumentParser.parse_known_args = print_flags
runpy.run_path(sys.argv[0], run_name="__main__")
