"""Reruns a table of the papers: the same as `tfpoint study`. See --help."""

from tfpoint_cli import main

if __name__ == "__main__":
    main("study")
