"""Write recorded.json. Run it with Python 3.7, tensorflow==1.15.5 and protobuf<3.21."""

import json
from pathlib import Path

import tensorflow as tf
from expressions import EXPRESSIONS, outcome
from programs import PROGRAMS, numbers

found = {name: numbers(tf, name) for name in PROGRAMS}
found.update({expression: outcome(tf, expression) for expression in EXPRESSIONS})
lines = [f"{json.dumps(key)}: {json.dumps(x, separators=(',', ':'))}" for key, x in found.items()]
Path(__file__).with_name("recorded.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
