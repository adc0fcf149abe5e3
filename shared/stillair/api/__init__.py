"""The REST API: Airflow's `/api/v2`, and Stillair's own `/api/stillair/v1`. `docs/api.md` is its manual.

Each module of `routes/` has a `routes = Routes(...)`, whose functions only translate to and from
`operations/`. `routing.py` declares them, `shapes.py` has the parts of their bodies and parameters,
`refusals.py` turns errors into replies, and `rights.py` says who may call what.
"""
