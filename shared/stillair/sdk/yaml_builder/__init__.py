"""Building the DAGs of a YAML or JSON file, with the calls that a Python file would make."""
