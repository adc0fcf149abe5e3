"""Asset watchers: what a DAG declares, and the turns in which a worker runs their triggers."""
