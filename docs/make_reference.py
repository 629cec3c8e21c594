"""Write docs/reference.md from the settings classes: `make docs`."""

from pathlib import Path
from typing import get_args

from rlbuf.core.registry import is_built_in
from rlbuf.training.spec.parts import parts, settings_model, summary
from rlbuf.training.spec.sections import Document
from rlbuf_cli.catalog import default_text, settings_table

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
    pages = [
        "# Settings reference",
        "Written by `make docs` from the code. `rlbuf list NAME` shows the same for one part.",
        "## Top level",
        table([s for s in settings_table(Document) if s["description"]]),
    ]
    for name, field in Document.model_fields.items():
        section = next(iter(get_args(field.annotation)), field.annotation)  # if it is optional
        if hasattr(section, "model_fields"):
            pages += [f"## {name}", table(settings_table(section))]
    for role in ("task", "agent", "sampler", "view", "schedule"):
        pages.append(f"## {role.capitalize()}s")
        pages += ["A task's settings are the spec's `data` section."] * (role == "task")
        for name, part in parts(role).items():
            if is_built_in(part):
                pages += [f"### {name}", summary(part), table(settings_table(settings_model(part)))]
    return "\n\n".join(pages) + "\n"


if __name__ == "__main__":
    PATH.write_text(reference(), encoding="utf-8")
