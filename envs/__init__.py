"""Sources of experience. Importing this package registers rlbuf's own envs with gymnasium."""

SUMMARIES: dict[str, str] = {}

__all__: list[str] = []
