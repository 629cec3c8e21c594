"""Write docs/reference.md from the settings classes: `make docs`."""

from pathlib import Path
from typing import get_args

from rlbuf_cli.commands.catalog import default_text, settings_table
from rlbuf_cli.registry import entries
from rlbuf_cli.spec.model import Spec

PATH = Path(__file__).with_name("reference.md")


def table(settings: list[dict]) -> str:
    rows = [
        f"| `{s['name']}` | `{default_text(s)}` | {s['description'].replace('|', '&#124;')} |"
        for s in settings
    ]
    return (
        "\n".join(["| Setting | Default | Meaning |", "|---|---|---|", *rows])
        if rows
        else "No settings."
    )


def reference() -> str:
    parts = [
        "# Settings reference",
        "Written by `make docs` from the code. `rlbuf list NAME` shows the same for one part.",
        "## Top level",
        table([s for s in settings_table(Spec) if s["description"]]),
    ]
    for name, field in Spec.model_fields.items():
        section = next(iter(get_args(field.annotation)), field.annotation)  # if it is optional
        if hasattr(section, "model_fields"):
            parts += [f"## {name}", table(settings_table(section))]
    for role in ("agent", "sampler", "view"):
        parts.append(f"## {role.capitalize()}s")
        for entry in entries(role).values():
            if entry.is_builtin:
                parts += [f"### {entry.name}", entry.summary, table(settings_table(entry.settings))]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PATH.write_text(reference(), encoding="utf-8")
