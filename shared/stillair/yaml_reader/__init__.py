"""Reading a DAG file in YAML or JSON, and checking its layout. `sdk.yaml_builder` then makes the DAGs.

None of the code that a file names is imported here, so the API can check a document that it is sent.
"""


def is_document(name: str) -> bool:
    return name.lower().endswith((".yaml", ".yml", ".json"))
