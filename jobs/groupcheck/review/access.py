"""Who may read and who may decide. The app is given a dependency that names the curator, or refuses the request."""

import getpass
import secrets
from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from fastapi import HTTPException, Request

_NO_TOKEN = "This needs the token. Open the address that groupcheck review printed, and then try again."


class Curator(NamedTuple):
    name: str
    may_decide: bool = True
    may_rename: bool = False  # there is no login, so the name is whatever the curator types
    cookie: tuple[str, str] | None = None  # for the page to set


def by_token(token: str, port: int) -> Callable[[Request], Curator]:
    """The token comes in the address at first, and then in a cookie. A program may send it as a bearer token."""
    cookie = f"groupcheck_{port}"  # browsers do not tell the cookies of two ports apart

    def identify(request: Request) -> Curator:
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        offered = request.query_params.get("token", ""), request.cookies.get(cookie, ""), bearer
        if not any(secrets.compare_digest(own.encode(), token.encode()) for own in offered):
            raise HTTPException(401, _NO_TOKEN)
        typed = "".join(filter(str.isprintable, unquote(request.headers.get("x-curator", "")))).strip()[:100]
        return Curator(typed or _login_name(), may_rename=True, cookie=(cookie, token))

    return identify


def check_origin(request: Request) -> None:
    """Refuse a write that another site's page has made the browser send. A program sends neither header."""
    site, origin = request.headers.get("sec-fetch-site"), request.headers.get("origin")
    # The browser's own word comes first, as a proxy may have changed the host.
    is_own = site == "same-origin" if site else origin is None or urlsplit(origin).netloc == request.headers.get("host")
    if not is_own:
        raise HTTPException(403, "Writes from other sites are refused.")


def _login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # in a container, the user may have no name
        return "curator"
