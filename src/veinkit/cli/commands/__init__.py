"""The commands, grouped by topic. `veinkit.cli.app` gives each function its name on the command line.

A command's docstring is its help text, so its parameters are documented by their `help` arguments.
"""
