"""The `fdk` command. Each subcommand is a module here with a `command`, and imports what is heavy only as it runs."""

import gc
import importlib
import os
import sys
from typing import Any

import click

from fdkcli import __version__
from fdkcli.cli.streams import forgive_failures
from fdkcli.errors import FdkError, ResourceError

# The help stands here so that `fdk --help` imports no command.
COMMANDS = {
    "init": "Write a config from a scanner's file or folder.",
    "check": "Judge a scan and print the plan, without reconstructing.",
    "align": "Estimate the axis offset, the roll and the direction.",
    "calibrate": "Fit the geometry, or the scale, to a scan of balls.",
    "preview": "Reconstruct a few slices quickly, or sweep a setting.",
    "tune": "Tune a scan by eye, on a page in your browser.",
    "reconstruct": "Turn scans into volumes.",
    "watch": "Reconstruct each scan that arrives in a folder.",
    "export": "Write a finished volume in another format, type or window.",
    "demo": "Simulate a scan, reconstruct it and print the error.",
    "bench": "Time each stage on GPU and CPU.",
    "info": "Show versions and devices.",
    "schema": "Print the config's JSON Schema, for editors.",
    "completion": "Print the script that completes commands in a shell.",
}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return importlib.import_module(f"{__name__}.{cmd_name}").command if cmd_name in COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except FdkError as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(error.exit_code)
        except MemoryError:
            click.echo("Error: memory ran out. Close other programs, or make the job smaller.", err=True)
            ctx.exit(ResourceError.exit_code)
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            ctx.exit(130)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="fdkcli")
def fdk() -> None:
    """Cone-beam CT reconstruction by the Feldkamp-Davis-Kress method.

    \b
    Example:
      fdk reconstruct scan/
    """


def _arguments() -> list[str]:
    if os.name != "nt":
        return sys.argv[1:]
    from fdkcli.cli.windows import expanded

    return [word for argument in sys.argv[1:] for word in expanded(argument)]


def main() -> None:
    forgive_failures()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its threads would spin on cores that ours need
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # it would look for them in every installed package
    sys.setswitchinterval(0.0005)  # threads that read and write must not queue for long behind an import
    gc.set_threshold(100_000)  # loading Numba makes a million objects, and no garbage
    try:
        fdk(_arguments(), prog_name="fdk")
    finally:
        gc.freeze()  # or they would all be walked once more on the way out
