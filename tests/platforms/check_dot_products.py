"""check_dot_products.py OBJDUMP PROGRAM: ARM's quantised kernels use SDOT, and spill no vector.

An emulator's timings mean nothing, so this reads the innermost loops of the kernels instead.
"""

import re
import subprocess
import sys

# The kernels for decoding and for prefill, as they are built for dot products.
KERNELS = {"decode": r"multiply_rows<.*true>", "prefill": r"add_tile<true>"}
INSTRUCTION = re.compile(r"^ *([0-9a-f]+):\t(\S+)\s*(.*)$", re.MULTILINE)
BRANCH = re.compile(r"b(\.\w+)?|[ct]bn?z")
VECTOR_ON_STACK = re.compile(r"\b[qv]\d+.*\[(sp|x29)\b")


def innermost_loops(code):
    """The instructions from the target of each backward branch to that branch."""
    lines = [(int(address, 16), name, rest) for address, name, rest in INSTRUCTION.findall(code)]
    spans = []
    for address, name, rest in lines:
        target = re.search(r"\b([0-9a-f]+) <", rest)
        if BRANCH.fullmatch(name) and target and int(target[1], 16) <= address:
            spans.append((int(target[1], 16), address))
    for first, last in spans:
        if not any(first <= a and b <= last and (a, b) != (first, last) for a, b in spans):
            yield [(name, rest) for address, name, rest in lines if first <= address <= last]


def main():
    objdump, program = sys.argv[1:]
    command = [objdump, "--disassemble", "--demangle", "--no-show-raw-insn", program]
    functions = subprocess.check_output(command, text=True).split("\n\n")
    is_right = True
    for kind, pattern in KERNELS.items():
        kernels = [code for code in functions if re.search(pattern, code.partition("\n")[0])]
        is_right &= bool(kernels)
        for code in kernels:
            loop = max(innermost_loops(code), key=len)
            dots = sum(name == "sdot" for name, _ in loop)
            spills = sum(bool(VECTOR_ON_STACK.search(rest)) for _, rest in loop)
            print(f"{kind}: {len(loop)} instructions, {dots} SDOT, {spills} vectors on the stack")
            is_right &= dots > 0 and spills == 0
    if not is_right:
        sys.exit("A kernel is missing, has no dot products in its loop, or spills.")


if __name__ == "__main__":
    main()
