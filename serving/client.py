"""Asks a server for labels: the same as `tfpoint query`. Run it with --help for the options."""

from tfpoint_cli import main

if __name__ == "__main__":
    main("query")
