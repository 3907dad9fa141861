"""Numbers that `--help` and the devices' processes need, apart from modules that import slowly."""

DEFAULT_BUFFER = 0.048  # s
DEFAULT_WAIT = 10.0  # s
ELASTIC_CHANNELS = 32  # ALSA's plug-ins claim this many or more, and convert to anything
