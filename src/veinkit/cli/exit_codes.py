"""The exit codes of the command line."""

EXIT_SUCCESS = 0  # Includes a match.
EXIT_NO_MATCH = 1
EXIT_ERROR = 2
EXIT_INTERRUPTED = 130  # 128 + SIGINT, as in a shell.
