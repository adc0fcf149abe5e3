"""DAGs that are written as YAML or JSON: reading them, and checking their layout. Nothing is imported."""


def is_document(name: str) -> bool:
    return name.lower().endswith((".yaml", ".yml", ".json"))
