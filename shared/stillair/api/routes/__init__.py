"""One module for each kind of thing. `api/app.py` serves every `routes` that it finds here."""
