from workplace import workplace  # noqa: F401
