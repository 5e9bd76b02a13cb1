#!/usr/bin/env python3
"""Prints the scenarios for `:file.consult/1`, as OTP 25 cannot read JSON.

The one term is a map from each file's stem to its scenarios. Objects become maps with
binary keys, strings and `bytes` objects become binaries, and null becomes `nil`.
"""

import json
from pathlib import Path


def binary(data: bytes) -> str:
    return f"<<{','.join(map(str, data))}>>"


def term(value: object) -> str:
    match value:
        case None:
            return "nil"
        case bool():
            return "true" if value else "false"
        case int():
            return str(value)
        case float():
            return f"{value:.17e}"
        case str():
            return binary(value.encode())
        case list():
            return f"[{','.join(map(term, value))}]"
        case {"bytes": list(parts)}:
            chunks = (p.encode() if isinstance(p, str) else bytes([p]) for p in parts)
            return binary(b"".join(chunks))
        case dict():
            pairs = (f"{term(key)} => {term(item)}" for key, item in value.items())
            return "#{" + ",".join(pairs) + "}"
    raise TypeError(f"not JSON: {value!r}")


def main() -> None:
    files = sorted(Path(__file__).parent.glob("*.json"))
    print(term({file.stem: json.loads(file.read_bytes()) for file in files}) + ".")


if __name__ == "__main__":
    main()
