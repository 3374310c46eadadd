"""A stdio MCP server that lists two tools, one to a page. With an argument, its list never ends."""

import json
import sys

for line in sys.stdin:
    message = json.loads(line)
    if message["method"] == "initialize":
        version = message["params"]["protocolVersion"]
        info = {"name": "shop", "version": "1"}
        result = {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": info}
    elif message["method"] == "tools/list":
        name = message.get("params", {}).get("cursor") or "find"
        result = {"tools": [{"name": name, "description": "Orders.", "inputSchema": {"type": "object"}}]}
        result |= {"nextCursor": "refund"} if name == "find" or sys.argv[1:] else {}
    else:
        continue
    print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)
