"""`python -m robaudio` is the `robaudio` command."""

from robaudio.cli import run

if __name__ == "__main__":
    raise SystemExit(run())
