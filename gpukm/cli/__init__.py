"""The `gpukm` command."""

import errno
import sys
import warnings
from typing import Any

import click

import gpukm
from gpukm.cli import invocation, windows
from gpukm.cli.choose_k import choose_k
from gpukm.cli.demo import demo
from gpukm.cli.doctor import doctor
from gpukm.cli.fit import fit
from gpukm.cli.predict import predict

_INTERRUPTED = 130


class _Commands(click.Group):
    def main(self, args: Any = None, *rest: Any, **named: Any) -> Any:
        if args is None and sys.platform == "win32":
            windows.write_utf8()
            args = windows.arguments()
        return super().main(args, *rest, **named)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        invocation.begin(ctx, args)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        """The library's errors name their cause, so a traceback would add nothing."""
        current = invocation.current()
        with warnings.catch_warnings():
            warnings.simplefilter("always", UserWarning)
            warnings.simplefilter("always", RuntimeWarning)
            warnings.showwarning = lambda message, *_, **__: current.warn(message)
            try:
                return super().invoke(ctx)
            except (click.exceptions.Exit, click.Abort):
                raise
            except KeyboardInterrupt:
                click.echo("\nInterrupted.", err=True)
                ctx.exit(_INTERRUPTED)
            except OSError as error:
                if error.errno == errno.EPIPE:
                    raise
                if sys.platform == "win32":
                    windows.exit_if_pipe_closed(error)
                named = f"{error.filename}: {error.strerror}" if error.filename else str(error)
                raise click.ClickException(named) from error
            except (ValueError, TypeError, MemoryError, ImportError, RuntimeError) as error:
                raise click.ClickException(str(error)) from error


@click.group(cls=_Commands, commands=[fit, predict, choose_k, demo, doctor])
@click.version_option(gpukm.__version__, prog_name="gpukm")
def main() -> None:
    """Fast, exact clustering, on a GPU or a CPU."""
