"""Users' text in files that dbt renders with Jinja."""

import json


def literal(value: object) -> str:
    """Texts, numbers, lists and mappings, which Jinja writes as JSON does."""
    return json.dumps(value, ensure_ascii=False)


def call(macro: str, *arguments: object, **optional: object) -> str:
    named = (f"{name}={literal(value)}" for name, value in optional.items() if value)
    return f"{{{{ {macro}({', '.join([*map(literal, arguments), *named])}) }}}}"


def verbatim(text: str) -> str:
    """Text that renders as itself. Every construct of Jinja begins with a brace."""
    return text.replace("{", "{{ '{' }}")
