"""Plans a git action: a clone in the action's folder, which is then copied to its destination."""

import re
from base64 import b64encode
from dataclasses import replace
from urllib.parse import unquote

from groupcheck.oozie.actions.plan import FOLDER, Command, InFolder
from groupcheck.oozie.actions.reader import ActionReader

_CLONE, _KEY = "repository", "ssh-key"
_WITH_LOGIN = re.compile(r"(https?://)([^/]*)@(.*)", re.IGNORECASE)


def clone(action: ActionReader) -> Command:
    address, environment = _without_login(action.needed("git-uri"))
    environment["GIT_TERMINAL_PROMPT"] = "0"
    branch = [f"--branch={name}"] if (name := action.text("branch").strip()) else []
    # The copy would follow a symbolic link, and so publish the worker's own files.
    command = action.command(["git", "clone", "--config=core.symlinks=false", *branch, "--", address, _CLONE])
    if key := action.text("key-path").strip():
        command.files[_KEY] = action.resource(key)
        environment["GIT_SSH_COMMAND"] = InFolder(f"ssh -o BatchMode=yes -i '{FOLDER}/{_KEY}'")
    destination = action.data(action.needed("destination-uri"))
    return replace(command, environment=command.environment | environment, uploads={_CLONE: destination})


def _without_login(address: str) -> tuple[str, dict[str, str]]:
    """Move a password or token from the address to variables, to keep it off the command line and out of the clone."""
    if not (found := _WITH_LOGIN.fullmatch(address)):
        return address, {}
    scheme, login, rest = found.groups()
    user, _, password = map(unquote, login.partition(":"))
    return scheme + rest, {
        "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_KEY_0": f"http.{scheme}{rest.partition('/')[0]}/.extraHeader",
        "GIT_CONFIG_VALUE_0": f"Authorization: Basic {b64encode(f'{user}:{password}'.encode()).decode()}",
    }
