"""`python -m robaudio` is the `robaudio` command."""

from robaudio.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
