"""Exports a trained run: the same as `tfpoint export`. Run it with --help for the options."""

from tfpoint_cli import main

if __name__ == "__main__":
    main("export")
