"""Chat templates for the formats of several models, and Jinja as transformers sets it up."""

import json

from jinja2.exceptions import TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment

CHATML = """\
{%- if messages[0]['role'] != 'system' %}
    {{- '<|im_start|>system\\nBe brief.<|im_end|>\\n' }}
{%- endif %}
{%- for message in messages %}
    {{- '<|im_start|>' + message.role + '\\n' + message.content + '<|im_end|>\\n' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}
"""

LLAMA2 = """\
{% if messages[0].role == 'system' %}
  {% set turns = messages[1:] %}
  {% set rules = '<<SYS>>\\n' ~ messages[0].content ~ '\\n<</SYS>>\\n\\n' %}
{% else %}
  {% set turns = messages %}
{% endif %}
{% for turn in turns %}
  {% if (turn.role == 'user') != (loop.index0 % 2 == 0) %}
    {{ raise_exception('the roles must alternate') }}
  {% elif turn.role == 'user' %}
    {{- bos_token + '[INST] ' + ((rules if loop.first and rules is defined else '') + turn.content).strip() -}}
    {{- ' [/INST]' -}}
  {% else %}
    {{- ' ' + turn.content.strip() + ' ' + eos_token -}}
  {% endif %}
{% endfor %}
"""

LLAMA3 = """\
{{- bos_token }}
{%- if tools is not none %}{{ tools | tojson(indent=4) }}{% endif %}
{#- Each turn has a header. #}
{%- for turn in messages + ([{'role': 'assistant'}] if add_generation_prompt else []) %}
  {{- '<|start_header_id|>' + turn['role'] + '<|end_header_id|>\\n\\n' }}
  {%- if 'content' in turn %}{{ turn['content'] | trim + '<|eot_id|>' }}{% endif %}
{%- endfor %}
"""

# The system's message joins the last question, so a conversation's text does not start with that of its start.
MISTRAL = """\
{%- set questions = messages | selectattr("role", "equalto", "user") | list %}
{%- set seen = namespace(questions=0) %}
{{- bos_token }}
{%- for turn in messages if turn.role != "system" %}
  {%- if turn.role == "user" %}
    {%- set seen.questions = seen.questions + 1 %}
    {%- set has_rules = seen.questions == questions | length and messages[0].role == "system" %}
    {{- "[INST] " + (messages[0].content + "\\n\\n" if has_rules else "") + turn.content + "[/INST]" }}
  {%- else %}
    {{- " " + turn.content | trim + eos_token }}
  {%- endif %}
{%- endfor %}
"""

FORMATS = {"chatml": CHATML, "llama2": LLAMA2, "llama3": LLAMA3, "mistral": MISTRAL}


def conversation(*contents, system=None):
    turns = [{"role": ["user", "assistant"][i % 2], "content": content} for i, content in enumerate(contents)]
    return turns if system is None else [{"role": "system", "content": system}, *turns]


def render(template, **variables):
    def raise_exception(message):
        raise TemplateError(message)

    jinja = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"])
    jinja.filters["tojson"] = lambda value, indent=None: json.dumps(value, ensure_ascii=False, indent=indent)
    jinja.globals["raise_exception"] = raise_exception
    return jinja.from_string(template).render(**variables)
