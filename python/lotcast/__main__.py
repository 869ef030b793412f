"""Runs the command line as `python -m lotcast`."""

from .cli import main

raise SystemExit(main())
