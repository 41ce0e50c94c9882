"""Host grants with their credentials, and the canned replies that stand in for hosts."""

import re
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from skill_operator.contract.base_model import Model
from skill_operator.contract.field_types import EnvName, ObjectName, Port
from skill_operator.runner.network.rules import DEFAULT_PORTS
from skill_operator.runner.network.trust import VARIABLES as TRUST_VARIABLES

_METHODS = """GET HEAD POST PUT PATCH DELETE OPTIONS QUERY WEBSOCKET PROPFIND PROPPATCH MKCOL
    COPY MOVE LOCK UNLOCK REPORT SEARCH MKCALENDAR PURGE"""
_LABELS = re.compile(r"(?:[-\w]{1,63}\.)*[-\w]{1,63}", re.ASCII)


def _host_name(text: str) -> str:
    name = text.strip().removesuffix(".").lower()
    if re.fullmatch(r"[\d./]+|\[?[\da-f]*:[\da-f]*:[\da-f:./]*\]?|localhost", name):
        raise ValueError(f"{text!r} is no name in DNS. For an address, write {{cidr: ...}}")
    if re.search("[:/]", name):
        raise ValueError(f"{text!r} must be the name alone, with no scheme, port or path")
    if not name.isascii():
        name = name.encode("idna").decode()
    if "." not in name or len(name) > 253 or not _LABELS.fullmatch(name.removeprefix("*.")):
        raise ValueError(f"{text!r} is not a whole name such as api.example.org or *.example.org")
    return name


def _one_host(text: str) -> str:
    if "*" in text:
        raise ValueError(f"{text!r} must name one host, with no *")
    return _host_name(text)


def _token_url(text: str) -> str:
    url = urlsplit(text)
    if url.scheme != "https" or "@" in url.netloc or not re.fullmatch("[!-~]+", text):
        raise ValueError("it must be an https:// URL with no login in it")
    if url.port == 0 or _one_host(url.hostname or "") != url.hostname:
        raise ValueError(f"{url.netloc!r} is not a host and a port")
    return text


def _path(text: str) -> str:
    if not text.startswith(("/", "*")) or "?" in text:
        raise ValueError(f"{text!r} must begin with /, and have no query")
    if re.search(r"[{}]|%[0-9A-Fa-f]{2}", text):
        raise ValueError(
            f"{text!r} is compared with the decoded path. Write * for a part that varies"
        )
    return text


def _own_variable(name: str) -> str:
    if name in ("PATH", "PYTHONPATH", "HOME", "TMPDIR", "SKILL_DIR", *TRUST_VARIABLES):
        raise ValueError(f"the runner sets {name}. Choose another name")
    return name


def _as_list(value: object) -> object:
    return [value] if isinstance(value, str | int) else value


def _method(text: str) -> str:
    if text.upper() not in _METHODS.split():
        raise ValueError(f"{text!r} is not a method such as GET")
    return text.upper()


Method = Annotated[str, AfterValidator(_method)]
HeaderName = Annotated[str, Field(pattern=r"^[-!#$%&'*+.^_`|~0-9A-Za-z]{1,100}$")]
PathPattern = Annotated[str, Field(max_length=200), AfterValidator(_path)]
ParameterName = Annotated[str, Field(min_length=1, max_length=100)]


class OAuth(Model):
    token_url: Annotated[str, Field(max_length=500), AfterValidator(_token_url)]
    """Where the proxy gets a token, with the Secret's `client_id` and `client_secret`."""
    scopes: Annotated[list[str], BeforeValidator(_as_list), Field(max_length=32)] = []
    """The scopes to ask for."""
    audience: str | None = Field(None, max_length=500)
    """The API that the token is for, which some servers ask for."""

    @property
    def host(self) -> str:
        return urlsplit(self.token_url).hostname or ""

    @property
    def port(self) -> int:
        return urlsplit(self.token_url).port or 443


class Credential(Model):
    secret: ObjectName
    """A Secret in the skill's namespace. Only the proxy reads it."""
    key: str | None = Field(None, pattern=r"^\.?[-_A-Za-z0-9][-._A-Za-z0-9]*$", max_length=253)
    """The key in that Secret."""
    env: Annotated[EnvName, AfterValidator(_own_variable)] | None = None
    """The variable that holds the placeholder."""
    header: HeaderName | None = None
    """The one header in which the placeholder is replaced. Default: Authorization."""
    query: ParameterName | None = None
    """The one query parameter in which it is replaced, in the place of a header."""
    oauth: OAuth | None = None
    """Add a client-credentials token to each request, in the place of `key` and `env`."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.oauth and (self.key or self.env or self.query):
            raise ValueError("with oauth the proxy adds a token, so remove key, env and query")
        if not self.oauth and not (self.key and self.env):
            raise ValueError("a credential needs key and env, or oauth")
        if self.header and self.query:
            raise ValueError("a credential goes in a header or in a query parameter, not in both")
        return self


class Host(Model):
    host: Annotated[str, AfterValidator(_host_name)]
    """A name, or `*.example.org` for all names below one."""
    ports: Annotated[list[Port], BeforeValidator(_as_list), Field(min_length=1)] = DEFAULT_PORTS
    """TCP ports. Default: 80 and 443."""
    methods: Annotated[list[Method], BeforeValidator(_as_list), Field(min_length=1)] | None = None
    """Only requests with these methods. Default: all."""
    paths: Annotated[list[PathPattern], BeforeValidator(_as_list), Field(min_length=1)] | None = (
        None
    )
    """Only requests for these paths, in which `*` stands for anything. Default: all."""
    credential: Credential | None = None
    """A key that the proxy adds, and that the skill never sees."""

    @property
    def only_reads(self) -> bool:
        return bool(self.methods) and {*(self.methods or ())} <= {"GET", "HEAD", "OPTIONS"}


class Mock(Model):
    """A canned reply, and the requests that get it."""

    host: Annotated[str, AfterValidator(_one_host)]
    method: Method | None = None
    path: PathPattern = "*"
    query: dict[str, str] = {}
    status: int = Field(200, ge=200, le=599)
    headers: dict[HeaderName, Annotated[str, Field(pattern=r"^([!-~]([ -~]*[!-~])?)?$")]] = {}
    body: str = ""
