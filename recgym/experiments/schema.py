"""The JSON Schema of a scenario file."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from recgym.experiments.scenario import Scenario

_TEXT = {"type": "string"}
# Its other keys depend on the recipe that it extends.
_RECIPE = {"type": ["string", "object"], "properties": {"name": _TEXT, "extends": _TEXT}}


class _AsTyped(GenerateJsonSchema):
    """Describes what may be written, which is looser than what it is turned into."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def default_schema(self, schema: Any) -> dict[str, Any]:
        return self.generate_inner(schema["schema"])  # a default would show in seconds

    def str_schema(self, schema: Any) -> dict[str, Any]:
        return {"type": ["string", "number"]}

    def datetime_schema(self, schema: Any) -> dict[str, Any]:
        return dict(_TEXT)

    def tuple_schema(self, schema: Any) -> dict[str, Any]:
        several = super().tuple_schema(schema)
        return {"anyOf": [several, several["items"]]}


def scenario_schema() -> dict[str, Any]:
    schema = Scenario.model_json_schema(schema_generator=_AsTyped)
    del schema["required"]  # it may come from the scenario that this one extends
    keys = schema["properties"]
    keys["extends"] = _TEXT | {"description": "A built-in scenario or a file, to start from."}
    keys["agents"]["items"] = _RECIPE
    keys["simulator"] |= _RECIPE | {"type": ["string", "object", "array"], "items": _RECIPE}
    for name in ("tuning", "decision"):
        keys[name]["anyOf"].append({"type": "boolean"})
    guardrails = schema["$defs"]["Decision"]["properties"]["guardrails"]
    guardrails["type"] = ["object", "array", "string"]
    return {"$schema": _AsTyped.schema_dialect, **schema}
