"""`[storage]` and `[workers]`: where records, replies and run history are kept, and which processes run forecasters."""

import os
import re
from contextlib import suppress
from typing import Annotated
from urllib.parse import parse_qs, quote, urlsplit

from pydantic import AfterValidator, Field

from forecast_assets.errors import ForecastError
from forecast_assets.settings.section import Section, Variable

_DATABASE = "postgresql://USER@HOST/DATABASE"
POSTGRESQL = ("postgresql", "postgres", "postgresql+psycopg2")


def _without_password(url: str) -> str:
    # By pattern, since a password with `/` or `#` in it does not parse as one.
    if re.search(r"://[^/]*:.*@", url) or any("password" in key.lower() for key in parse_qs(url.partition("?")[2])):
        raise ValueError("must hold no password or key. Name its environment variable in a setting that ends in `_env`")
    return url


def _server(schemes: tuple[str, ...], example: str) -> AfterValidator:
    def check(url: str) -> str:
        with suppress(ValueError):
            if (parts := urlsplit(url)).scheme in schemes and parts.hostname and parts.port != 0:
                return url
        raise ValueError(f"must be an address such as {example}")

    return AfterValidator(check)


def _with_user_and_database(url: str) -> str:
    if not ((parts := urlsplit(url)).username and parts.path.strip("/")):
        raise ValueError(f"must name a user and a database, as in {_DATABASE}")
    return url


Address = Annotated[str, AfterValidator(_without_password)]
DatabaseAddress = Annotated[Address, _server(POSTGRESQL, _DATABASE), AfterValidator(_with_user_and_database)]


class StorageSettings(Section):
    # Any fsspec address. None: data/records in the home.
    records_url: Address | None = None
    s3_endpoint_url: Annotated[Address, _server(("http", "https"), "https://s3.example.org")] | None = None
    s3_region: str | None = None
    # None: whatever the AWS libraries find, such as a profile or a role.
    s3_key_env: Variable | None = None
    s3_secret_env: Variable | None = None
    # SQLite or PostgreSQL. None: data/ledger.sqlite in the home.
    ledger_url: Address | None = None
    # PostgreSQL. None: SQLite files under .dagster in the home.
    dagster_url: DatabaseAddress | None = None
    postgres_password_env: Variable | None = None
    memory_limit: str | None = None

    def s3_options(self) -> dict[str, object]:
        """What s3fs needs to reach the records, keys included. Empty unless they are on S3."""
        if not (self.records_url or "").startswith("s3://"):
            return {}
        if bool(self.s3_key_env) != bool(self.s3_secret_env):
            raise ForecastError("Set both s3_key_env and s3_secret_env under [storage], or neither.")
        return {
            "endpoint_url": self.s3_endpoint_url,
            "client_kwargs": {"region_name": self.s3_region} if self.s3_region else {},
            "key": secret(self.s3_key_env, "storage.s3_key_env"),
            "secret": secret(self.s3_secret_env, "storage.s3_secret_env"),
        }

    def postgres_password(self) -> str | None:
        return secret(self.postgres_password_env, "storage.postgres_password_env")

    def ledger_address(self) -> str | None:
        """`ledger_url` with its password."""
        if self.ledger_url and self.ledger_url.startswith("postgres"):
            return with_password(self.ledger_url, self.postgres_password())
        return self.ledger_url


class WorkerSettings(Section):
    forecasters_at_once: int = Field(2, ge=1, le=1000)
    # Redis. None: every run is a process beside the daemon.
    broker_url: Annotated[Address, _server(("redis", "rediss"), "redis://HOST:6379/0")] | None = None
    broker_password_env: Variable | None = None
    lost_after_seconds: int = Field(60, ge=5, le=86_400)


def secret(variable: str | None, setting: str) -> str | None:
    """The value of the environment variable that a setting names, if it names one."""
    if variable and not os.environ.get(variable):
        raise ForecastError(f"The environment variable {variable} is not set, and {setting} names it.")
    return os.environ[variable] if variable else None


def with_password(url: str, password: str | None) -> str:
    if password is None:
        return url
    scheme, _, rest = url.partition("://")
    server, slash, path = rest.partition("/")
    user, _, host = server.rpartition("@")
    return f"{scheme}://{user}:{quote(password, safe='')}@{host}{slash}{path}"
