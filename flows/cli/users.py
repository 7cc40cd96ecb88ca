"""The commands that look after the console's accounts."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from thyroflow.flows.cli import formatting
from thyroflow.flows.cli.app import Answer, app, command
from thyroflow.tasks.core.errors import InputError

if TYPE_CHECKING:
    from thyroflow.flows.commands.users import Accounts

group = typer.Typer(
    help="Add, change and list the people who may use the console.",
    no_args_is_help=True,
    rich_markup_mode=None,
)
app.add_typer(group, name="users")

Name = Annotated[str, Argument(metavar="NAME", help="What the person signs in with.")]
FromStdin = Annotated[
    bool, Option("--password-stdin", help="Read the password from standard input.")
]
_ROLES = "viewer (no patients), reviewer (cases) or approver (promotions too)."


@command("users add reviewer1 --role reviewer", group=group)
def add(name: Name, role: Annotated[str, Option(help=_ROLES)], stdin: FromStdin = False) -> Answer:
    """Give a person an account in the console."""
    from thyroflow.flows.commands.users import add_user

    added = add_user(name, role, _password(stdin))
    said = f"Added {added.name} as {added.role}. They can change the password in the console."
    return Answer(added, [said, formatting.next_step("status")])


@command("users change reviewer1 --role approver", group=group)
def change(
    name: Name,
    role: Annotated[str | None, Option(help=_ROLES)] = None,
    ask: Annotated[bool, Option("--password", help="Ask for a new password.")] = False,
    stdin: FromStdin = False,
) -> Answer:
    """Give a person another role or password, and end their sessions."""
    from thyroflow.flows.commands.users import change_user

    changed = change_user(name, role=role, password=_password(stdin) if ask or stdin else None)
    said = f"Changed {changed.name}, who is {changed.role} and must sign in again."
    return Answer(changed, [said, formatting.next_step("users", "list")])


@command("users token reviewer1", group=group)
def token(name: Name) -> Answer:
    """Print a new token for the API, and nothing else. The person's earlier one stops working."""
    from thyroflow.flows.commands.users import issue_token

    issued = issue_token(name)
    return Answer(issued, [issued.token])


@command("users remove reviewer1", group=group)
def remove(name: Name) -> Answer:
    """End a person's account, sessions and token. What they did stays recorded."""
    from thyroflow.flows.commands.users import remove_user

    left = remove_user(name)
    return Answer(left, [f"Removed {name}. These remain:", *_listed(left)])


@command("users list", group=group)
def list() -> Answer:
    """List the accounts."""
    from thyroflow.flows.commands.users import users

    accounts = users()
    return Answer(accounts, _listed(accounts))


def _listed(accounts: "Accounts") -> tuple[str, ...]:
    return tuple(
        f"{each.name:<24} {each.role}{', with a token' * each.has_token}" for each in accounts.users
    )


def _password(from_stdin: bool) -> str:
    if from_stdin:
        return sys.stdin.readline().rstrip("\r\n")
    if not sys.stdin.isatty():
        raise InputError("There is no terminal to ask for a password. Add --password-stdin.")
    try:
        return str(typer.prompt("Password", hide_input=True, confirmation_prompt=True, err=True))
    except typer.Abort:
        raise KeyboardInterrupt from None
