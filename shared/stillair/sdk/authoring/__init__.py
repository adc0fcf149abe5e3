"""Parts of the objects that DAGs are made of."""
