"""python3 -m slurmrun_model_config MODEL JSON: fail if the model's config.json disagrees with the values in JSON."""

import json
import sys
from pathlib import Path

config = json.loads(Path(sys.argv[1], "config.json").read_text("utf-8-sig"))
# transformers 5 saves these under other names.
config |= config.get("rope_parameters") or {}
config.setdefault("num_experts", config.get("num_local_experts"))
wrong = [
    f"{key} is {json.dumps(config[key])}, and the flags assume {json.dumps(value)}"
    for key, value in json.loads(sys.argv[2]).items()
    if config.get(key) not in (None, value)
]
if wrong:
    print("; ".join(wrong))
    sys.exit(1)
