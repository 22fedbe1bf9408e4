"""One module for each subcommand of `ctcd`.

Each defines `SUMMARY`, `EPILOG`, `add_arguments(parser)` and `run_command(arguments)`, which
returns the exit status. To keep `--help` fast, NumPy and other large packages are imported only
inside `run_command`.
"""
