"""`robaudio devices`."""

import contextlib

from robaudio.cli.terminal import printable
from robaudio.core.geometry import recognise
from robaudio.live.defaults import ELASTIC_CHANNELS


def devices() -> None:
    """List the sound devices, by the names that --input and --output take."""
    from rich import console, table, text

    from robaudio.live.devices import sound_server
    from robaudio.live.devices.discovery import list_devices

    listing = table.Table(box=None, pad_edge=False)
    for heading in ("name", "inputs", "outputs", "rate", "array"):
        listing.add_column(heading, no_wrap=True)
    for device in list_devices():
        counts = device["max_input_channels"], device["max_output_channels"]
        profile = recognise(device["name"])
        listing.add_row(
            text.Text(printable(device["name"])),
            *("any" if count >= ELASTIC_CHANNELS else str(count or "-") for count in counts),
            "any" if max(counts) >= ELASTIC_CHANNELS else f"{device['default_samplerate']:.0f}",
            profile.name if profile else "",
        )
    with contextlib.suppress(OSError):  # there may be no server
        for kind in ("input", "output"):
            for endpoint in sound_server.endpoints(kind):
                profile = recognise(endpoint.model) if kind == "input" else None
                count = str(len(endpoint.channels))
                listing.add_row(
                    text.Text(printable(sound_server.PREFIX + endpoint.name)),
                    *((count, "-") if kind == "input" else ("-", count)),
                    str(endpoint.rate),
                    profile.name if profile else "",
                )
    if not listing.row_count:
        raise OSError("no sound devices: plug one in, and see that your user is in group audio")
    console.Console(width=1000).print(listing)  # a cut name could not be copied
