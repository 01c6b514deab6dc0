import ast
from collections import defaultdict
from pathlib import Path

import synth
from synth.core.extra import Extra


def looked_up(node):
    """The dict and the key of `d[key]`, `d.get(key)` and the like, and `key in d`."""
    match node:
        case ast.Subscript(value, key) | ast.Call(ast.Attribute(value), [key, *_]):
            return value, key
        case ast.Compare(key, _, [value]):
            return value, key
    return None, None


def test_each_key_that_two_files_share_is_declared():
    files = defaultdict(set)
    for path in Path(synth.__file__).parent.rglob("*.py"):
        for value, key in map(looked_up, ast.walk(ast.parse(path.read_bytes()))):
            if isinstance(key, ast.Constant) and ast.unparse(value).split(".")[-1] == "extra":
                files[key.value].add(path)
    shared = {key for key, paths in files.items() if len(paths) > 1}
    assert shared - Extra.__annotations__.keys() == {"id"}  # a user's column, and never ours
