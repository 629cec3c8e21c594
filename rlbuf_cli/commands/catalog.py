"""rlbuf init and rlbuf list"""

from pathlib import Path
from typing import Annotated

from typer import Argument

from rlbuf.core.errors import EnvError, InputError, did_you_mean

from ..running import Reply
from .options import Assignments, valued

Imports = Annotated[
    list[str], valued("CODE", "A file or module that registers an env or a part.", "--import")
]


def init(
    name: Annotated[str | None, Argument(help="See `rlbuf list examples`.")] = None,
    env: Annotated[
        str | None, valued("ID", "Try this env, and write a spec that suits it.")
    ] = None,
    data: Annotated[Path | None, valued("FILE", "Read this, and write a spec for it.")] = None,
    agent: Annotated[str | None, valued("KIND", "Default: one that suits the env or file.")] = None,
    from_zoo: Annotated[Path | None, valued("FILE", "Convert the env's RL Zoo entry.")] = None,
    imports: Imports = [],
    assignments: Assignments = [],
) -> Reply:
    """Print a spec to start from: an example, or one for your env or your data."""
    from rlbuf.training.spec import examples, yaml_text

    if [name, env, data].count(None) < 2:
        raise InputError("give an example's name or one of --env and --data, not both.")
    if env is not None or (data and not (from_zoo or imports)):
        from rlbuf.training.starter import data_spec, first_spec

        from ..terminal.progress import Display

        with Display():
            if data:
                spec = data_spec.starter_spec(data, agent, assignments)
            else:
                spec = first_spec.starter_spec(env or "", agent, from_zoo, imports, assignments)
        return Reply(spec.filled(), spec.text())
    given = {"--agent": agent, "--from-zoo": from_zoo, "--import": imports, "--set": assignments}
    for option in filter(given.get, given):
        raise InputError(f"{option} needs --env ID.")
    texts = examples.texts()
    name = next(iter(texts)) if name is None else name
    if name not in texts:
        raise InputError(f"there is no example {name!r}. {did_you_mean(name, texts)}")
    return Reply(yaml_text.parse(texts[name], name)[0].value, texts[name])


def list_parts(
    what: Annotated[
        str | None, Argument(help="A group, such as agents or examples, or one part's name.")
    ] = None,
    imports: Imports = [],
) -> Reply:
    """List what a spec can use, or one part's settings."""
    from ..catalog import GROUPS, of_groups, of_part

    for name in imports:
        from rlbuf.envs import user_code

        try:
            user_code.load(user_code.locate(name, [Path.cwd()]))
        except EnvError as error:
            raise InputError(f"--import: {error}") from error
    return of_groups(what) if what is None or what in GROUPS else of_part(what)
