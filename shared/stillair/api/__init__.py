"""The REST API: Airflow's `/api/v2`, and Stillair's own `/api/stillair/v1`. See `docs/reference/api.md`.

The functions in `routes/` only translate to and from `operations/`, and never use the store themselves.
`routing.py` declares them, `app.py` serves them, `shapes.py` and `models/` have their parameters and replies,
`refusals.py` and `sentences.py` turn errors into replies. `rights.py` says who may call what, and `reach.py`
holds a signed-in caller to that.
"""
