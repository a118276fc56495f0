#!/usr/bin/python3
"""Turns the API's description into JSON in a C array: embed.py openapi.yaml VERSION openapi.c"""

import json
import sys
from pathlib import Path
from typing import Any

import yaml


def spell_out_required(schema: dict[str, Any]) -> dict[str, Any]:
    if schema.get("required") == "all":
        schema["required"] = list(schema["properties"])
    return schema


source, version, target = sys.argv[1:]
description = json.loads(json.dumps(yaml.safe_load(Path(source).read_text())),
                         object_hook=spell_out_required)
description["info"]["version"] = version
text = ",".join(map(str, json.dumps(description).encode()))
Path(target).write_text(f"const char openapi_text[] = {{{text}, 0}};\n")
