"""The console's files. `local/site.py` serves them."""

from pathlib import Path

FILES = Path(__file__).with_name("static")
