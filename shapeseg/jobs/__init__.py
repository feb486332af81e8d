"""Whole jobs, from an input to a result to files. The command line, the Python API and the worker call these."""
