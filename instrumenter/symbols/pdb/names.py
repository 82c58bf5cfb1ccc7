"""One spelling for a function, which a PDB names one way where it is compiled and another where inlined."""

import re

from instrumenter.symbols.pe.names import tidy

# MSVC numbers the block around a local class: main::__l2::Local in types, `main'::`2'::Local in symbols.
_BLOCK_IN_TYPE = re.compile(r"::__l\d+(?=::)")
_BLOCK_IN_SYMBOL = re.compile(r"`([^`']+)'::`\d+'(?=::)")
# Before C++20, MSVC names a lambda by a hash, which changes when its file is edited or moved.
_HASHED_SCOPE = re.compile(r"<lambda_[0-9a-f]{32}>(?=::)")
_HASHED_TYPE = re.compile(r"(?<=<lambda_[0-9a-f]{8})[0-9a-f]{24}(?=>)")
_LAMBDA_ARGUMENT = re.compile(r"`lambda at .*?:\d+:\d+'")  # clang's
_WORD = re.compile(r"\w+")
_WORDS_OF_NO_TYPE = {"const", "volatile", "class", "struct", "union", "enum", "__cdecl", "__ptr64"}


def readable(name: str) -> str:
    """For a function's name or its parameters."""
    name, replaced = _BLOCK_IN_TYPE.sub("", tidy(name)), 1
    while replaced and "`" in name:  # one local class may lie in another's method
        name, replaced = _BLOCK_IN_SYMBOL.subn(r"\1", name)
    return _HASHED_TYPE.sub("", _HASHED_SCOPE.sub("<lambda>", name)) if "<lambda_" in name else name


def without_deduced_arguments(name: str, parameters: str) -> str:
    """`Largest<int>` becomes `Largest`, if the parameters tell it from the template's other instances.

    Inline sites leave a function's own template arguments out, so `Unrolled<4>()` and `Unrolled<8>()` look
    alike there.
    """
    depth = 0
    for index in reversed(range(len(name)) if name.endswith(">") and not name.endswith("<=>") else ()):
        depth += (name[index] == ">") - (name[index] == "<")
        if not depth:
            arguments = name[index:].replace("__int64", "long long")
            if "<lambda" in parameters:
                arguments = _LAMBDA_ARGUMENT.sub("", arguments)
            known = _WORDS_OF_NO_TYPE.union(_WORD.findall(parameters))
            return name[:index].rstrip() if known.issuperset(_WORD.findall(arguments)) else name
    return name
