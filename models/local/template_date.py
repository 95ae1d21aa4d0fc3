"""Fix the date in a chat template, so that scores do not depend on the day of a run."""

from datetime import datetime

_FIXED_DATE = datetime(2025, 1, 1)
_DIRECTIVES = "aAbBcCdDeFgGhHIjmMpRSTuUVwWxXyYzZ"
# transformers passes a template no callable, so the replacement is written in Jinja. It takes the
# text of each directive from `values`. Jinja removes the newline after a block.
_MACRO = """\
{% macro strftime_now(format) %}
{% set values = VALUES %}
{% for segment in format.split('%%') %}
{% set parts = segment.split('%') %}
{{- ('' if loop.first else '%') ~ parts[0] -}}
{% for part in parts[1:] %}
{% set directive = part[:2] if part.startswith('-') else part[:1] %}
{{- values.get(directive, '%' ~ directive) ~ part[directive | length:] -}}
{% endfor %}
{% endfor %}
{% endmacro %}
"""


def freeze_template_date(template: str) -> str:
    """Return `template` with its own `strftime_now`, which formats 1 January 2025."""
    if "strftime_now" not in template:
        return template
    values = {directive: _FIXED_DATE.strftime(f"%{directive}") for directive in _DIRECTIVES}
    unpadded = {
        f"-{directive}": str(int(text)) if text.strip().isdigit() else text
        for directive, text in values.items()
    }
    return _MACRO.replace("VALUES", repr(values | unpadded)) + template
