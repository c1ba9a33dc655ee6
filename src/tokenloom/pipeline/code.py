"""Which documents are source code, which the rules that were made for prose must spare."""

import re

from tokenloom.pipeline.documents import Batch

# Not cs, ml, pl, sh or ts, which also end the files of parallel text, as in "train.pl".
_SUFFIXES = frozenset(
    """
    asm bash bat c cc cjs clj cmake cpp css cu cxx dart erl ex exs f90 go gradle groovy h hh hpp
    hrl hs java jl js jsx kt kts lisp lua mjs nim php pm proto ps1 py pyi pyx r rb rs scala scss
    sol sql swift tcl tf toml tsx vue yaml yml zig zsh
    """.split()
)
# What a `lang` or a `domain` says of code. Collections of code put its language in `lang`.
_LABELS = frozenset(
    """
    zxx code c c# c++ cpp dart go haskell java javascript julia kotlin perl php python r ruby
    rust scala shell sql swift typescript
    """.split()
)
_STATEMENT = re.compile(
    r"""
    \#\s?(?:include|define|if|ifn?def|endif|pragma)\b | \#!/ | <\?php
    | (?:import|package|using|use|require|module|namespace|open)\ [\w.:\\'"/{*]+(?:[;(]|$|\ as\ )
    | from\ [\w.]+\ import\ | (?:def|class|fn|func|function|sub|proc)\ [\w.?!]+(?:$|\ ?[(:<{])
    | (?:end|fi|done|esac|else:?|try:|return|pass)$ | (?:if|elif|for|while|with|except)\ .*[\])]:$
    | (?:SELECT|FROM|WHERE|INSERT|CREATE|ALTER|DROP|RETURNS|AS|LANGUAGE|ORDER|RUN|COPY)\ .*[a-z*]
    # An assignment, a call or a type.
    | (?:[a-z]++\ ){0,2}[A-Za-z_$@][\w.$\[\]'"-]*+(?:\ ?(?:[-+*|:]?=|<-|::)\ |=\S)
    | (?:[a-z]++\ )?[-@$.]?[A-Za-z_][\w.:!>-]*+\((?!e?s\))(?:.*[(),;:.]$|$)
    # JSON, markup, TeX, Lisp, and a command with its flags.
    | "[\w.$@/-]++":\  | \{"\w | </?[A-Za-z].*>$ | \\[a-z]++[{\[] | \(def[a-z-]*+\  | \([a-z].*\)\)$
    | [a-z][\w-]*+\ (?:[a-z]++\ )?(?:--?[a-z]|"?\$[{(A-Za-z])
    # By its end. Verse ends in semicolons too.
    | (?=.*[A-Za-z]) (?:.*(?:[{]|[)\]"'\d];|\ ->|;\ ?do|;\ ?then|\ do\ \|.*\|)$
                      | .*[=(:].*\}[;,)]*$)
    """,
    re.VERBOSE | re.ASCII,
)
# Comments, closing brackets and whatever is indented are found in both code and prose.
_NEUTRAL = re.compile(r"\s|[#%;]|//|/\*|--|\W*$")
_MOST_LINES = 64
# Of each end of a longer line.
_MOST_CHARACTERS = 100


def code_rows(batch: Batch) -> list[bool]:
    """By a document's labels or its file's suffix, or else by its text."""
    origins = batch.origins
    files = {file for file in set(origins.files) if file.rpartition(".")[2].lower() in _SUFFIXES}
    labels = {name for name in {*origins.langs, *origins.domains} if str(name).lower() in _LABELS}
    rows = zip(batch.texts, origins.files, origins.langs, origins.domains, strict=True)
    return [
        file in files or lang in labels or domain in labels or _reads_as_code(text)
        for text, file, lang, domain in rows
    ]


def _reads_as_code(text: str) -> bool:
    """Whether statements outweigh prose, in evenly spaced lines."""
    lines = list(filter(None, text.split("\n")))
    code = prose = indented = 0
    for line in lines[:: len(lines) // _MOST_LINES + 1]:
        size = len(bare := line.strip())
        if size > 2 * _MOST_CHARACTERS:
            bare = bare[:_MOST_CHARACTERS] + bare[-_MOST_CHARACTERS:]
        if _STATEMENT.match(bare):
            code += size
        elif not _NEUTRAL.match(line):
            prose += size
        elif not _NEUTRAL.match(bare):
            indented += size
    return code > prose / 2 + indented / 16
