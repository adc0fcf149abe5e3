"""The API's public surface, a line for each thing: `python -m tests.api.surface > tests/api/released.txt`."""

from stillair.api.app import Api
from stillair.api.openapi import document

INTERNAL = "/api/stillair/v1/console/"


class Kinds:
    """Names the types of schemas, and keeps in `lines` the fields and values of each model that it meets."""

    def __init__(self, models):
        self.lines = set()
        self._unmet = dict(models)

    def of(self, schema):
        if "$ref" in schema:
            name = schema["$ref"].rpartition("/")[2]
            if name in self._unmet:
                self._describe(name, self._unmet.pop(name))
            return name
        if "anyOf" in schema:
            return "|".join(map(self.of, schema["anyOf"]))
        inner = schema.get("items") or schema.get("additionalProperties")
        return f"{schema.get('type', 'any')}" + (f"[{self.of(inner)}]" if isinstance(inner, dict) else "")

    def of_body(self, body):
        return "|".join(self.of(each.get("schema", {})) for each in body.get("content", {}).values())

    def _describe(self, name, model):
        self.lines.update(f"{name} = {value}" for value in model.get("enum", []))
        for field, each in model.get("properties", {}).items():
            mark = "" if field in model.get("required", []) else "?"
            self.lines.add(f"{name}.{field}{mark}: {self.of(each)}")


def surface(found):
    lines, kinds = set(), Kinds(found["components"]["schemas"])
    for path, operations in found["paths"].items():
        for method, each in operations.items() if not path.startswith(INTERNAL) else ():
            name = each["operationId"]
            lines.add(f"{name} {method.upper()} {path} {kinds.of_body(each.get('requestBody', {}))}".strip())
            for given in each.get("parameters", []):
                mark = "" if given.get("required") else "?"
                lines.add(f"{name}({given['name']}{mark}): {kinds.of(given['schema'])}")
            replies = (pair for pair in each["responses"].items() if int(pair[0]) < 400)
            lines.update(f"{name} -> {status} {kinds.of_body(reply)}".strip() for status, reply in replies)
    return lines | kinds.lines


if __name__ == "__main__":
    print(*sorted(surface(document(Api()))), sep="\n")
