"""Trains a segmenter: the same as `tfpoint train-seg`. Run it with --help for the options."""

from tfpoint_cli import main

if __name__ == "__main__":
    main("train-seg")
