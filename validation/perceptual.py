"""LPIPS and DISTS against the `piq` package, with the same weights. Needs: pip install piq

python -m validation.perceptual vgg16.safetensors vgg.pth weights.pt

These are the files that training.perceptual takes.
"""

import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import piq
import torch
import torchvision
from safetensors.torch import load_file

from conrecon import binding
from training import perceptual

from .common import Protocol, print_table, recon, subjects


def main() -> None:
    weights, vgg = load_file(sys.argv[1]), torchvision.models.vgg16()
    vgg.load_state_dict(weights, strict=False)
    protocol, rows = Protocol("ct"), []
    subject = subjects("ct", "test")[0]
    truth, *images = (
        ((v[0] + 1000) / 2000).clip(0, 1) for v in (protocol.truth(subject), *recon(protocol.scan(subject))[0][:2])
    )
    for formula, file in zip(("lpips", "dists"), sys.argv[2:], strict=True):
        stored = torch.load(file, "cpu", weights_only=True)
        theirs = list(stored.values()) if formula == "lpips" else stored
        with (
            mock.patch("piq.perceptual.vgg16", return_value=vgg),
            mock.patch("torch.hub.load_state_dict_from_url", return_value=theirs),
            tempfile.NamedTemporaryFile() as model,
        ):
            metric = piq.LPIPS() if formula == "lpips" else piq.DISTS()
            perceptual.export(formula, formula, weights, perceptual.channel_weights(formula, stored), Path(model.name))
            for name, image in zip(("direct", "cosign"), images, strict=True):
                pair = [torch.tensor(np.float32(x)).expand(1, 3, -1, -1) for x in (image, truth)]
                ours = binding.perceptual(Path(model.name), image, truth)
                rows.append([f"{formula}, {name}", f"{metric(*pair).item():.5f}", f"{ours:.5f}"])
    print_table(["CT, 23 views", "piq", "conrecon"], rows)


if __name__ == "__main__":
    main()
