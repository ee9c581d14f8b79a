"""Users' text in files that dbt renders with Jinja."""

import json


def literal(value: object) -> str:
    """Texts, numbers, lists and mappings, which Jinja writes as JSON does."""
    return json.dumps(value, ensure_ascii=False)


def call(macro: str, *arguments: object) -> str:
    return f"{{{{ {macro}({', '.join(map(literal, arguments))}) }}}}"


def verbatim(text: str) -> str:
    """Text that renders as itself. Every construct of Jinja begins with a brace."""
    return text.replace("{", "{{ '{' }}")
