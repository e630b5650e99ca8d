"""The routes and MCP tools in api.md, from the JSON Schemas that the two servers publish."""

import asyncio
import inspect
import json
from collections.abc import Iterator, Mapping
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from mcp.types import Tool

from docs.reference.markdown import bounds, code, either, link, prose, table
from memtrial.mcp.server import make_server
from memtrial.web.access import Access
from memtrial.web.app import create_app
from memtrial.web.site import open_site

Schema = Mapping[str, Any]

ROUTES = """\
`memtrial serve` answers these routes. Bodies and responses are JSON, and times are ISO 8601. A response that links to
a Python class has that class's fields, without its properties.
[The manual](serve.md#who-can-reach-it) covers tokens and errors."""

TOOLS = "`memtrial mcp` offers these tools. [The manual](serve.md#the-mcp-server) connects a client to it."


def blocks(python_links: Mapping[str, str]) -> Iterator[str]:
    with TemporaryDirectory() as name:
        folder = Path(name)
        with open_site(Access(), None, 1.0, folder, f"sqlite:///{folder / 'empty.db'}") as site:
            openapi = create_app(site).openapi()
            tools = asyncio.run(make_server(site.reader, site.writer).list_tools())
    schemas = Schemas(openapi["components"]["schemas"], python_links)
    yield from _routes(openapi["paths"], schemas)
    yield from ("## MCP tools", TOOLS, ", ".join(link(code(tool.name), f"Tool {tool.name}") for tool in tools))
    for tool in tools:
        yield from _tool(tool, schemas)


class Schemas:
    """Puts JSON Schemas into words."""

    def __init__(self, named: Mapping[str, Schema], python_links: Mapping[str, str]) -> None:
        self.named, self._python_links = named, python_links
        self.only_in_http: list[str] = []
        """The objects that `type_name` has linked to, and that no Python class on the page describes."""

    def resolve(self, schema: Schema) -> Schema:
        return self.named[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema

    def type_name(self, given: Schema) -> str:
        schema = self.resolve(given)
        if "anyOf" in schema:
            return either(self.type_name(each) for each in schema["anyOf"] if each.get("type") != "null")
        if "enum" in schema:
            return either(code(json.dumps(each)) for each in schema["enum"])
        if "$ref" in given:
            return self._link(schema["title"])
        if "items" in schema:
            return f"list of {self.type_name(schema['items'])}"
        if schema.get("format") == "date-time":
            return "time"
        limits = bounds(schema.get("minimum"), schema.get("maximum"), schema.get("exclusiveMinimum"))
        return f"{schema.get('type', 'any')}{limits}"

    def row(self, name: str, place: str, schema: Schema, required: bool) -> tuple[str, ...]:
        default = "" if schema.get("default") in (None, "") else code(json.dumps(schema["default"]))
        meaning = prose(schema.get("description", ""))
        return code(name), place, self.type_name(schema), "required" if required else default, meaning

    def rows(self, schema: Schema, place: str = "") -> list[tuple[str, ...]]:
        properties = schema.get("properties", {})
        return [self.row(name, place, each, name in schema.get("required", ())) for name, each in properties.items()]

    def _link(self, name: str) -> str:
        if name in self._python_links:
            return self._python_links[name]
        if name not in self.only_in_http:
            self.only_in_http.append(name)
        return link(code(name), f"Object {name}")


def _routes(paths: Mapping[str, Schema], schemas: Schemas) -> Iterator[str]:
    routes = [
        (f"{method.upper()} {path}", route) for path, methods in paths.items() for method, route in methods.items()
    ]
    yield from ("## HTTP API", ROUTES)
    for tag, group in groupby(routes, key=lambda each: each[1]["tags"][0]):
        yield f"### Routes: {tag.lower()}"
        for name, route in group:
            yield from (f"#### `{name}`", prose(inspect.cleandoc(route.get("description", ""))))
            parameters = route.get("parameters", ())
            rows = [schemas.row(each["name"], each["in"], each["schema"], each["required"]) for each in parameters]
            if "requestBody" in route:
                rows += schemas.rows(schemas.resolve(_json_schema(route["requestBody"])), "body")
            yield _arguments(rows)
            success = next(response for status, response in route["responses"].items() if status.startswith("2"))
            yield f"Response: {schemas.type_name(_json_schema(success))}."
    yield "### Objects in responses"
    for name in schemas.only_in_http:  # it grows as one object names another
        yield f"#### Object `{name}`"
        rows = schemas.rows(schemas.named[name])
        yield table(("Field", "Type", "Meaning"), ((field, kind, meaning) for field, _, kind, _, meaning in rows))


def _json_schema(message: Schema) -> Schema:
    schema: Schema = message["content"]["application/json"]["schema"]
    return schema


def _tool(tool: Tool, schemas: Schemas) -> Iterator[str]:
    yield f"### Tool `{tool.name}`"
    description = tool.description or ""
    if tool.name == "select":  # the rest describes the tables, which may change
        description = description.partition("\n- ")[0] + " The tool's own description lists the tables."
    yield prose(description)
    if not (tool.annotations and tool.annotations.read_only_hint):
        yield "The server offers it only with `--write`."
    yield _arguments(schemas.rows(tool.input_schema))


def _arguments(rows: list[tuple[str, ...]]) -> str:
    return table(("Argument", "In", "Type", "Default", "Meaning"), rows)
