"""A whole model as GGUF: the weights by llama.cpp's own converter, and our vocabulary."""

import os
import shutil
import subprocess
import sys
import tempfile
from typing import BinaryIO

from tokenloom.errors import InputError, TokenloomError
from tokenloom.io import Location
from tokenloom.tokenizer.formats.gguf import container, writing
from tokenloom.tokenizer.formats.gguf.reading import PREFIX, TEMPLATE
from tokenloom.tokenizer.spec import Spec

# The converter names a split pattern by a hash of ids, so it stops at any new vocabulary. This
# runs it without that step. All that it writes of the tokenizer is replaced afterwards.
_RUNNER = """
import importlib.util, os, sys
del sys.argv[0]
sys.path[0] = os.path.dirname(sys.argv[0])
found = importlib.util.spec_from_file_location("converter", sys.argv[0])
sys.modules["converter"] = converter = importlib.util.module_from_spec(found)
found.loader.exec_module(converter)
for kind in (converter.ModelBase, *converter.ModelBase.__subclasses__()):
    kind.get_vocab_base_pre = lambda *_: "default"
converter.main()
"""
# These describe the model, or are found by the converter alone.
_KEPT = tuple(f"{PREFIX}.{key}" for key in ("token_type_count", "eot_", "eom_", "fim_", "suppress"))


def write_model(spec: Spec, model: str, converter: str, out: Location) -> None:
    if not os.path.isfile(converter := os.path.abspath(os.path.expanduser(converter))):
        raise InputError(
            f"{converter}: there is no such file. Give convert_hf_to_gguf.py from llama.cpp."
        )
    # Weights are too large for the usual temporary folder, which may be in memory.
    with out.writing() as file, tempfile.TemporaryDirectory(dir=out.parent.local_path) as scratch:
        draft = os.path.join(scratch, "model.gguf")
        command = [sys.executable, "-c", _RUNNER, converter, model, "--outfile", draft]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if done.returncode:
            reason = done.stderr.strip().rpartition("\n")[2].rstrip(".")
            raise TokenloomError(
                f"llama.cpp's converter failed on {model}: {reason:.300}. It runs in this Python, "
                "and needs torch, transformers and sentencepiece."
            )
        _copy_with_vocabulary(draft, spec, file)


def _copy_with_vocabulary(path: str, spec: Spec, out: BinaryIO) -> None:
    with container.mapped(path) as data:
        old = container.Metadata(data)
        stated = old.values((f"{PREFIX}.tokens", "general.alignment"))
        entries, tensors = old.entries(), old.tensor_list()
    for key in list(entries):
        if key.startswith((PREFIX, TEMPLATE)) and not key.startswith(_KEPT):
            del entries[key]
    ours, _ = writing.metadata_of(spec, len(stated[f"{PREFIX}.tokens"]))
    start = container.header(container.packed(ours) | entries, old.tensor_count) + tensors
    # The tensors' places count from the first aligned byte after their list.
    alignment = stated.get("general.alignment", 32)
    out.write(start + bytes(-len(start) % alignment))
    with open(path, "rb") as file:
        file.seek((end := old.end + len(tensors)) + -end % alignment)
        shutil.copyfileobj(file, out, 2**24)
