"""Print the tables of docs/performance.md. Name some benchmarks to run only those."""

import sys
from importlib import import_module

for name in sys.argv[1:] or ["engine", "whole_command", "commands", "importing", "panel", "books"]:
    import_module(name).main()
    print()
