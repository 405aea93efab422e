"""Writes tensor_files.json: small files as NumPy and the safetensors package write them, in hex.

python tests/oracle/tensor_files.py
"""

import io
from pathlib import Path

import numpy as np
import torch
from reference import write_answers
from safetensors.torch import save

SIGNED = np.array([[1, -2, 3], [-4, 5, -128]])
UNSIGNED = np.array([[1, 2, 3], [4, 5, 255]])
TRUTHS = np.array([[True, False, True], [False, False, True]])


def npy(array: np.ndarray, version: int = 1) -> str:
    file = io.BytesIO()
    np.lib.format.write_array(file, array, (version, 0))
    return file.getvalue().hex()


def safetensors(**tensors: torch.Tensor) -> str:
    return save(tensors, {"format": "pt"}).hex()


def main() -> None:
    cube = np.arange(24).reshape(2, 3, 4)
    signed, unsigned = torch.tensor(SIGNED), torch.tensor(UNSIGNED)
    answers = {
        **{code: npy(SIGNED.astype(code)) for code in ["f2", "f4", "f8", "i1", "i2", "i4", "i8"]},
        **{code: npy(UNSIGNED.astype(code)) for code in ["u1", "u2", "u4", "u8"]},
        "b1": npy(TRUTHS),
        "scalar": npy(np.array(2.5, "f4")),
        "vector": npy(np.array([2**53 + 1, -(2**63)], "i8")),
        "empty": npy(np.zeros((0, 3), "f4")),
        "version_2": npy(cube.astype("i2"), 2),
        "version_3": npy(cube.astype("i2"), 3),
        "fortran": npy(np.asfortranarray(cube.astype("f2"))),
        "big_endian": npy(cube.astype(">f8")),
        "fortran_big_endian": npy(np.asfortranarray(cube.astype(">i4"))),
        "complex": npy(np.zeros(1, "c8")),
        "records": npy(np.zeros(1, [("x", "f4")])),
        "objects": npy(np.array([None])),
        "huge_u8": npy(np.array([2**63], "u8")),
        "own_types": safetensors(
            a=signed.long(),
            b=signed.double(),
            c=signed.float(),
            d=unsigned.to(torch.uint32),
            e=signed.int(),
            f=signed.bfloat16(),
            g=signed.half(),
            h=torch.tensor(TRUTHS),
        ),
        "narrow_types": safetensors(i8=signed.char(), i16=signed.short(), u8=unsigned.byte()),
        "f8_weight": safetensors(weight=signed.to(torch.float8_e4m3fn)),
    }
    write_answers(Path(__file__), answers)


if __name__ == "__main__":
    main()
