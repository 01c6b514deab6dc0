"""Writes a tokenizer into a run folder, in the form that `AutoTokenizer` loads."""

import json
from typing import Any

from synth.io.runs.folder import RunWriter


def save(run: RunWriter, tokenizer: Any, config: dict[str, Any], template: Any) -> None:
    # A model's own class would rebuild the tokenizer its way; this one takes the file as it is.
    config = config | {"tokenizer_class": "PreTrainedTokenizerFast"}
    files = {"tokenizer.json": tokenizer.to_str(pretty=True)}
    if isinstance(template, dict):
        config["chat_template"] = [{"name": k, "template": v} for k, v in template.items()]
    elif template:
        files["chat_template.jinja"] = template
    files["tokenizer_config.json"] = json.dumps(config, indent=2, ensure_ascii=False) + "\n"
    for name, content in files.items():
        run.stage(name, "tokenizer").write_bytes(content.encode())
