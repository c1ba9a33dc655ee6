"""A whole model as GGUF: the weights by llama.cpp's own converter, and our vocabulary."""

import os
import shutil
import subprocess
import sys
from typing import BinaryIO

from tokenloom.errors import InputError, TokenloomError
from tokenloom.io import Location
from tokenloom.io.temporary import temporary_folder
from tokenloom.tokenizer.formats.gguf import container, writing
from tokenloom.tokenizer.formats.gguf.reading import PREFIX, ROLE_KEYS, TEMPLATE
from tokenloom.tokenizer.spec import Spec

# The converter names a split pattern by a hash of ids, so it stops at any new vocabulary. This
# runs it without that step. The vocabulary that it writes is replaced afterwards.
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
# The converter finds these in the model's config too, so they stay unless the tokenizer has them.
_KEPT = tuple(
    f"{PREFIX}.{key}" for key in (*ROLE_KEYS.values(), "eot_", "eom_", "fim_", "suppress")
)
# This describes the model alone.
_TYPE_COUNT = f"{PREFIX}.token_type_count"


def write_model(spec: Spec, model: str, converter: str, out: Location) -> None:
    if not os.path.isfile(converter := os.path.abspath(os.path.expanduser(converter))):
        raise InputError(
            f"{converter}: there is no such file. Give convert_hf_to_gguf.py from llama.cpp."
        )
    # Weights are too large for the usual temporary folder, which may be in memory.
    with out.writing() as file, temporary_folder(out.parent.local_path) as scratch:
        draft = os.path.join(scratch, "model.gguf")
        command = [sys.executable, "-Bc", _RUNNER, converter, model, "--outfile", draft]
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
        entries, (tensors, shapes) = old.entries(), old.tensor_list()
    for key in list(entries):
        if key.startswith((PREFIX, TEMPLATE)) and not key.startswith((*_KEPT, _TYPE_COUNT)):
            del entries[key]
    # llama.cpp wants a token for each row, and the converter does not always pad its list.
    *_, rows = shapes.get(b"token_embd.weight") or [len(stated[f"{PREFIX}.tokens"])]
    ours, _ = writing.metadata_of(spec, rows)
    if (size := len(ours[f"{PREFIX}.tokens"])) > rows:
        raise InputError(
            f"The model has {rows:,} rows for {size:,} tokens, so llama.cpp would not load it. "
            "Give it the missing rows with `tokenloom resize`."
        )
    if _TYPE_COUNT in entries:
        ours.pop(_TYPE_COUNT, None)
    start = container.header(entries | container.packed(ours), old.tensor_count) + tensors
    # The tensors' places count from the first aligned byte after their list.
    alignment = stated.get("general.alignment", 32)
    out.write(start + bytes(-len(start) % alignment))
    with open(path, "rb") as file:
        file.seek((end := old.end + len(tensors)) + -end % alignment)
        shutil.copyfileobj(file, out, 2**24)
