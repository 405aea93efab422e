"""Checks examples/resnet.cpp against PyTorch with timm's published weights, on every device.

python tests/oracle/check_resnet.py build/release/bin/weft
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

sys.path.append(str(Path(__file__).parents[2] / "bench"))
from torch_resnet import ResNet18

WEFT = Path(sys.argv[1])


def main() -> None:
    weights = hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    model = ResNet18().eval()
    model.load_state_dict(load_file(weights))
    # Smooth blobs, which excite a trained network more than noise does.
    blobs = torch.rand(2, 3, 9, 9, generator=torch.Generator().manual_seed(0))
    images = torch.nn.functional.interpolate(blobs, 224, mode="bilinear")
    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    with torch.no_grad():
        expected = model((images - mean) / deviation).numpy()

    listed = json.loads(subprocess.check_output([WEFT, "devices", "--json"]))
    runs = [(device["id"], "0") for device in listed]
    runs += [(name, "1") for name, _ in runs if name.startswith("webgpu")]
    with tempfile.TemporaryDirectory() as folder:
        given, found = f"{folder}/images.npy", f"{folder}/logits.npy"
        np.save(given, images.numpy())
        for name, baseline in runs:
            subprocess.run(
                [WEFT.with_name("example_resnet"), name, weights, given, found],
                check=True,
                env=os.environ | {"WEFT_GPU_BASELINE": baseline},
                stdout=subprocess.DEVNULL,
            )
            error = np.abs(np.load(found) - expected).max()
            limits = " with default limits" if baseline == "1" else ""
            print(f"ResNet-18's logits on {name}{limits} are within {error:.1e} of PyTorch's")
            assert error < 1e-4


if __name__ == "__main__":
    main()
