"""The command group, and what all commands share: options from their declarations, logging and errors."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import Field, fields
from functools import wraps
from inspect import signature
from typing import Any

import click

from duckbayes.cli import startup
from duckbayes.common import progress
from duckbayes.common.errors import DuckbayesError, is_interruption
from duckbayes.common.redaction import redact_passwords
from duckbayes.config.commands import CONFIGS, GROUPS, build_config
from duckbayes.config.declare import format_flag, get_option_types
from duckbayes.config.storage import DatabaseOptions
from duckbayes.config.training import Settings

_DATABASE_OPTIONS = [declared.name for declared in fields(DatabaseOptions)]


def _build_parameter(declared: Field[Any], *, hidden: bool = False, negatable: bool = False) -> click.Option:
    """Return the click option for `declared`. Its value is None unless the user gives it."""
    metadata, allowed = declared.metadata, get_option_types(declared)
    names = [
        format_flag(declared.name) + (f"/--no-{declared.name}" if negatable and bool in allowed else ""),
        metadata["short"],
    ]
    kind: Any = (
        click.Choice(metadata["choices"]) if metadata["choices"] else str if {str, tuple} & {*allowed} else allowed[0]
    )
    return click.Option(
        [name for name in names if name],
        type=kind,
        default=None,
        is_flag=bool in allowed,
        multiple=tuple in allowed,
        metavar=metadata["metavar"] or None,
        help=metadata["help"],
        hidden=hidden,
    )


class _RedactingGroup(click.Group):
    """A group whose usage errors, which quote the arguments, hold no password."""

    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except click.UsageError as error:
            raise click.UsageError(redact_passwords(error.format_message()), error.ctx) from None


@click.group(
    cls=_RedactingGroup,
    params=[_build_parameter(declared) for declared in fields(DatabaseOptions)],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(package_name="duckbayes")
@click.pass_context
def cli(context: click.Context, /, **shared: Any) -> None:
    """Naive Bayes classification that lives in a DuckDB file.

    \b
      duckbayes load churn data/churn.csv
      duckbayes train churn --label churn
      duckbayes score churn data/churn_new.csv -o scored.parquet
      duckbayes sql "from nb_conditional where feature = 'contract'"

    Exit codes: 0 done, 1 failed, 2 bad usage, 3 a quality gate refused.
    """
    context.obj = shared


def register_command(function: Callable[..., None]) -> click.Command:
    """Register `function` as a command with the options of its config. It receives `database` and `config`."""
    name = function.__name__.removesuffix("_command")

    @wraps(function)
    def run_command(**arguments: object) -> None:
        shared = click.get_current_context().obj | {
            key: value for key in _DATABASE_OPTIONS if (value := arguments.pop(key)) is not None
        }
        options: dict[str, Any] = {key: value for key in declared if (value := arguments.pop(key)) not in (None, ())}
        with _report_errors():
            if "database" in signature(function).parameters:
                from duckbayes.storage.database import Database

                arguments["database"] = Database(**shared)
            if name in CONFIGS:
                arguments["config"] = build_config(CONFIGS[name], options)
            if startup.is_standalone:
                from duckbayes.cli.warm_up import start_warm_up

                start_warm_up(name, arguments)
                startup.load_arrow()
            function(**arguments)

    declared = {option.name: (group, option) for group in GROUPS.get(name, ()) for option in fields(group)}
    command = cli.command(name)(run_command)
    command.params += [_build_parameter(option, negatable=group is Settings) for group, option in declared.values()]
    command.params += [_build_parameter(option, hidden=True) for option in fields(DatabaseOptions)]
    return command


def build_confirmation(verb: str, is_confirmed: bool) -> Callable[[str], object] | None:
    """Return a function that asks whether to `verb` what its argument describes, or None if `is_confirmed`."""

    def confirm_action(description: str) -> None:
        click.confirm(f"{verb} {description}? (--yes skips this question)", abort=True, err=True)

    return None if is_confirmed else confirm_action


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        click.echo(prefix + redact_passwords(record.getMessage()), err=True)


@contextmanager
def _report_errors() -> Iterator[None]:
    """Send the library's log to stderr, and turn its errors into one message and an exit code."""
    log, handler = logging.getLogger("duckbayes"), _StderrHandler()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    progress.enabled = sys.stderr.isatty()
    try:
        yield
    except (click.ClickException, click.Abort, click.exceptions.Exit, BrokenPipeError):
        raise
    except Exception as error:
        if is_interruption(error):
            raise click.Abort from None
        if not isinstance(error, DuckbayesError | OSError) and not type(error).__module__.endswith("duckdb"):
            raise
        click.echo(f"Error: {redact_passwords(str(error))}", err=True)
        sys.exit(getattr(error, "exit_code", 1))
    finally:
        log.removeHandler(handler)
        log.setLevel(logging.NOTSET)


def main() -> None:
    """Run the `duckbayes` program."""
    startup.configure_process()
    cli(prog_name="duckbayes")
