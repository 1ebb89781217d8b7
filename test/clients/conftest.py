"""tools/test starts the server, without preloading, and points PG* at it."""

import psycopg
import pytest

from databases import DATABASES, HEAP, PASSWORD, USER


@pytest.fixture(scope="session", autouse=True)
def _databases() -> None:
    """Clients log in over TCP, as a role that owns its databases and has no other rights."""
    with psycopg.connect(autocommit=True) as admin:
        admin.execute("SET password_encryption = 'scram-sha-256'")
        admin.execute(f"CREATE ROLE {USER} LOGIN PASSWORD '{PASSWORD}'")
        for database in DATABASES:
            admin.execute(f"CREATE DATABASE {database.name} OWNER {USER}")
            with psycopg.connect(dbname=database.name, autocommit=True) as inside:
                if database is not HEAP:
                    inside.execute("CREATE EXTENSION flake")
                settings = database.settings | {"search_path": "shop", "TimeZone": "UTC"}
                for name, value in settings.items():
                    inside.execute(f"ALTER DATABASE {database.name} SET {name} = '{value}'")
