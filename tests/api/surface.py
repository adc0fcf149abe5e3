"""The API's public surface, a line for each thing: `python -m tests.api.surface > tests/api/released.txt`."""

from stillair.api.app import Api
from stillair.api.openapi import document

INTERNAL = "/api/stillair/v1/console/"


def surface(found):
    lines, schemas = set(), found["components"]["schemas"]
    reached = set()

    def kind(schema):
        if "$ref" in schema:
            name = schema["$ref"].rpartition("/")[2]
            if name not in reached:
                reached.add(name)
                describe(name, schemas[name])
            return name
        if "anyOf" in schema:
            return "|".join(map(kind, schema["anyOf"]))
        inner = schema.get("items") or schema.get("additionalProperties")
        return f"{schema.get('type', 'any')}" + (f"[{kind(inner)}]" if isinstance(inner, dict) else "")

    def describe(name, schema):
        lines.update(f"{name} = {value}" for value in schema.get("enum", []))
        for field, each in schema.get("properties", {}).items():
            lines.add(f"{name}.{field}{'' if field in schema.get('required', []) else '?'}: {kind(each)}")

    def of_body(body):
        return "|".join(kind(each.get("schema", {})) for each in body.get("content", {}).values())

    for path, operations in found["paths"].items():
        for method, each in operations.items() if not path.startswith(INTERNAL) else ():
            name = each["operationId"]
            lines.add(f"{name} {method.upper()} {path} {of_body(each.get('requestBody', {}))}".strip())
            for given in each.get("parameters", []):
                lines.add(
                    f"{name}({given['name']}{'' if given.get('required') else '?'}): {kind(given['schema'])}"
                )
            replies = (pair for pair in each["responses"].items() if int(pair[0]) < 400)
            lines.update(f"{name} -> {status} {of_body(reply)}".strip() for status, reply in replies)
    return lines


if __name__ == "__main__":
    print(*sorted(surface(document(Api()))), sep="\n")
