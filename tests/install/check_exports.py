"""check_exports.py LIBRARY: the shared library exports the public API, and nothing else."""

import json
import subprocess
import sys
from pathlib import Path

INCLUDE = Path(__file__).resolve().parents[2] / "include"
FUNCTIONS = {"FunctionDecl", "CXXMethodDecl", "CXXConstructorDecl", "CXXDestructorDecl"}
FUNCTIONS |= {"CXXConversionDecl"}


def output_of(*command, text=None):
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


def declarations():
    """The syntax tree of each `namespace weft` in the public headers, as Clang sees it."""
    includes = "".join(f'#include "{header}"\n' for header in INCLUDE.glob("weft/*.h"))
    flags = ["-std=c++20", f"-I{INCLUDE}", "-fsyntax-only", "-xc++", "-"]
    dump = ["-Xclang", "-ast-dump=json", "-Xclang", "-ast-dump-filter=weft"]
    text = output_of("clang++-22", *flags, *dump, text=includes).lstrip()
    while text:
        tree, end = json.JSONDecoder().raw_decode(text)
        yield tree
        text = text[end:].lstrip()


def functions_in(node, in_template=False):
    """Each function's symbol, and whether the library has to define it."""
    inner = node.get("inner", [])
    if node.get("kind") in FUNCTIONS:
        has_body = any(child.get("kind") == "CompoundStmt" for child in inner)
        is_made = {"isImplicit", "explicitlyDefaulted", "explicitlyDeleted"} & node.keys()
        if "mangledName" in node:
            yield node["mangledName"], not (has_body or is_made or in_template)
        return
    for child in inner:
        yield from functions_in(child, in_template or "Template" in node.get("kind", ""))


def readable(symbols):
    """Demangling also makes the several symbols of one constructor the same."""
    return set(output_of("c++filt", text="\n".join(symbols)).splitlines())


def is_instance_of_template(name):
    """The headers declare a few templates, which the library instantiates for each element type."""
    return any(part in name for part in (" weft::tensor<", "Tensor::to_vector<", "Tensor::item<"))


def main():
    functions = [function for tree in declarations() for function in functions_in(tree)]
    declared = readable(symbol for symbol, _ in functions)
    required = readable(symbol for symbol, is_required in functions if is_required)
    symbols = output_of("nm", "--dynamic", "--defined-only", "--format=just-symbols", sys.argv[1])
    exported = readable(symbols.split())

    missing = required - exported
    leaked = {name for name in exported - declared if not is_instance_of_template(name)}
    leaked = {name for name in leaked if not name.endswith(" for weft::Error")}
    for name in sorted(missing):
        print(f"Not exported; mark it WEFT_API: {name}")
    for name in sorted(leaked):
        print(f"Exported, but not public: {name}")
    if missing or leaked or not required:
        sys.exit(1)
    print(f"The shared library exports the API's {len(required)} functions, and nothing else.")


if __name__ == "__main__":
    main()
