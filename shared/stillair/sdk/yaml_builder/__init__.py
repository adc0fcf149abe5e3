"""Making DAGs of what `yaml_reader` has read, with the calls that a Python file would make."""
