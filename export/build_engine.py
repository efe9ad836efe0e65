"""Builds a bundle: `python export/build_engine.py --help`. The same as `qareid build`."""

import sys
from argparse import ArgumentParser

from qareid.export import arguments
from qareid.runtime.support.command import add_json_flag, execute

if __name__ == "__main__":
    parser = ArgumentParser(description=arguments.DESCRIPTION)
    arguments.add_arguments(parser)
    add_json_flag(parser)
    sys.exit(execute(arguments.run, parser.parse_args()))
