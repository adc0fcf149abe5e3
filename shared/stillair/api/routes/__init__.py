"""One module for each subject. `api/app.py` serves every `Routes` that it finds here."""
