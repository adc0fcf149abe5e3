"""The `stillair` command: a thin layer over `operations/`.

`commands/NAME.py` holds `stillair NAME`, and `render/` draws what the commands print. The files here are
what several commands share.
"""
