"""What all commands share: their options, their output and their exit codes."""

import contextlib
import inspect
import json
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TextIO

import typer

from thyroflow.flows.failures import log_error
from thyroflow.infra.errors import ServiceError, SettingsError
from thyroflow.tasks.core.errors import DamagedError, InputError

if TYPE_CHECKING:
    from pydantic import BaseModel

DONE, FAULT, BAD_INPUT, GATE, INTERRUPTED = 0, 1, 2, 3, 130

app = typer.Typer(
    help="Train, gate and run thyroid risk models. Start with: thyroflow demo",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

StudyFile = Annotated[Path, typer.Argument(metavar="STUDY", help="The study file.")]
Version = Annotated[int | None, typer.Option(metavar="N", help="By default the newest.")]

_COMMON = {
    "as_json": typer.Option("--json", help="Print one JSON document and nothing else."),
    "verbose": typer.Option("--verbose", help="Show what Prefect, Dask and MLflow say."),
}


@dataclass(frozen=True)
class Answer:
    result: "BaseModel"
    lines: Sequence[str]
    code: int = DONE


Command = Callable[..., Answer | None]


def command(example: str, group: typer.Typer = app) -> Callable[[Command], Command]:
    """Register a command. One that runs until stopped takes `announce`, to answer when ready."""

    def register(function: Command) -> Command:
        own = inspect.signature(function).parameters

        def run(*, as_json: bool, verbose: bool, **arguments: Any) -> None:
            if verbose:
                os.environ["THYROFLOW_VERBOSE"] = "1"
            elif not os.environ.get("THYROFLOW_VERBOSE"):
                warnings.simplefilter("ignore")
            printer = _Printer(sys.stdout, as_json)
            if "announce" in own:
                arguments["announce"] = printer.answer
            raise typer.Exit(_guarded(lambda: function(**arguments), printer))

        keyword = inspect.Parameter.KEYWORD_ONLY
        parameters = [p.replace(kind=keyword) for p in own.values() if p.name != "announce"] + [
            inspect.Parameter(name, keyword, default=False, annotation=Annotated[bool, option])
            for name, option in _COMMON.items()
        ]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        epilog = f"\b\nExample:\n  thyroflow {example}"
        name = function.__name__.rstrip("_").replace("_", "-")
        group.command(name, help=function.__doc__, epilog=epilog)(run)
        return function

    return register


@dataclass
class _Printer:
    stdout: TextIO
    as_json: bool
    answered: bool = False

    def answer(self, answer: Answer) -> None:
        self._write(answer.result.model_dump(mode="json"), "\n".join(answer.lines))

    def error(self, message: str, code: int) -> int:
        sys.stderr.write(_printable(message) + "\n")
        if self.as_json and not self.answered:
            self._write({"error": message, "exit_code": code}, "")
        return code

    def _write(self, document: object, text: str) -> None:
        self.answered = True
        shown = json.dumps(document, indent=2) if self.as_json else _printable(text)
        encoding = self.stdout.encoding
        with contextlib.suppress(BrokenPipeError):
            self.stdout.write(shown.encode(encoding, "replace").decode(encoding) + "\n")
            self.stdout.flush()


def _guarded(work: Callable[[], Answer | None], printer: _Printer) -> int:
    try:
        with contextlib.redirect_stdout(sys.stderr):
            answer = work()
    except KeyboardInterrupt:
        return printer.error("Stopped. Run the command again to go on.", INTERRUPTED)
    except (InputError, SettingsError) as error:
        return printer.error(str(error), BAD_INPUT)
    except (ServiceError, DamagedError) as error:
        return printer.error(_logged(str(error), error), FAULT)
    except (PermissionError, IsADirectoryError, NotADirectoryError, FileExistsError) as error:
        return printer.error(f"{error.filename2 or error.filename}: {error.strerror}.", BAD_INPUT)
    except OSError as error:
        return printer.error(_logged(f"The system refused: {error}.", error), FAULT)
    except Exception as error:
        fault = f"A fault in thyroflow ({type(error).__name__}: {error})."
        return printer.error(_logged(fault, error), FAULT)
    if answer is None:
        return DONE
    printer.answer(answer)
    return answer.code


def _logged(message: str, error: Exception) -> str:
    from thyroflow.infra.storage import default_home

    return f"{message} {log_error(default_home(), error)}".strip()


def _printable(text: str) -> str:
    """A cell of a user's table must not be able to steer the terminal."""
    return "".join(
        "\ufffd" if (c < " " and c != "\n") or "\x7f" <= c <= "\x9f" else c for c in text
    )
