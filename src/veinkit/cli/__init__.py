"""The `veinkit` command line. Commands import slow modules only when they run, so that `--help` is fast."""
