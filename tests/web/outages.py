"""Ways to take a database away, and give it back."""

from contextlib import contextmanager

import psycopg


def execute(url, *statements):
    with psycopg.connect(url, autocommit=True, options="-c default_transaction_read_only=off") as connection:
        for statement in statements:
            connection.execute(statement)


@contextmanager
def stopped(server):
    server.stop()
    try:
        yield
    finally:
        server.start()


@contextmanager
def read_only(server):
    execute(server.url, "ALTER SYSTEM SET default_transaction_read_only = on", "SELECT pg_reload_conf()")
    try:
        yield
    finally:
        execute(server.url, "ALTER SYSTEM RESET default_transaction_read_only", "SELECT pg_reload_conf()")


@contextmanager
def moved_away(folder):
    elsewhere = folder.rename(f"{folder}.away")
    try:
        yield
    finally:
        elsewhere.rename(folder)
