"""The `tfpoint` command. It parses and prints; tfpoint is imported only once a command runs."""

import sys
import warnings
from typing import NoReturn

import typer

from . import evaluate, export, predict, study, system, train
from .messages import print_error

app = typer.Typer(
    help="Deep learning on point clouds.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("train-cls", help="Train a classifier, and score it on the test split.")(
    train.train_command("classification")
)
app.command("train-seg", help="Train a part segmenter, and score it on the test split.")(
    train.train_command("segmentation")
)
app.command()(evaluate.evaluate)
app.command()(predict.predict)
app.command()(export.export)
app.command()(predict.query)
app.command()(study.study)
app.command()(system.info)
app.command()(system.build)


def main(command: str | None = None) -> NoReturn:
    """Runs the command line. A script passes the one command that it stands for."""
    warnings.formatwarning = lambda message, *_: f"warning: {message}\n"
    arguments = sys.argv[1:] if command is None else [command, *sys.argv[1:]]
    try:
        status = app(arguments or ["--help"], prog_name="tfpoint", standalone_mode=False)
    except typer.TyperException as error:
        _fail([error.format_message()], error.exit_code)
    except Exception as error:
        if not _is_users(error):
            raise
        _fail(getattr(error, "lines", [str(error)]), 1)
    sys.exit(status)


def _is_users(error: Exception) -> bool:
    """Whether the user can mend this, as opposed to a fault of ours, which keeps its traceback."""
    errors = sys.modules.get("tfpoint.errors")
    return isinstance(error, OSError | MemoryError) or (
        errors is not None and isinstance(error, errors.InputError)
    )


def _fail(messages: list[str], status: int) -> NoReturn:
    for message in messages:
        print_error(message)
    sys.exit(status)
