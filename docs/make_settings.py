"""Print docs/settings.md from the settings class. `make docs` runs this."""

import dataclasses

from robaudio.cli.options import option_name
from robaudio.core.settings import Settings

print("""# Settings

<!-- Generated from robaudio/core/settings.py by `make docs`. -->

Each setting is a keyword of `enhance`, `FrontEnd` and `listen`, and an option of the commands.
An unknown name or a bad value raises `ValueError`. Azimuths are in the robot's frame
([arrays.md](arrays.md#directions)).

| keyword | option | default | takes | meaning |
| --- | --- | --- | --- | --- |""")
for field in dataclasses.fields(Settings):
    default = "unset" if field.default is None else f"`{field.default}`"
    kind, meaning = field.metadata["kind"], field.metadata["meaning"]
    print(f"| `{field.name}` | `{option_name(field)}` | {default} | {kind.accepted} | {meaning} |")
