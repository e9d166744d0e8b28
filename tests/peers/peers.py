"""unbabel-comet and mbrs, set up to work with checkpoints in folders."""

import contextlib
import sys
from pathlib import Path
from typing import Any

import torch
import yaml

# transformers 4 decorates a model that nothing here uses with this, which newer PyTorch lacks.
if not hasattr(torch.jit, "script"):
    torch.jit.script = lambda function: function

import comet
import mbrs.cli.decode
import mbrs.cli.generate
import pytorch_lightning
from comet.models import RegressionMetric, UnifiedMetric


def save_comet(folder: Path, encoder: str, hidden_sizes: list[int], kiwi: bool = False) -> None:
    """A checkpoint with the WMT22 models' settings, and random weights large enough that a mistake shows."""
    (folder / "checkpoints").mkdir(parents=True, exist_ok=True)
    settings = {"pretrained_model": encoder, "hidden_sizes": hidden_sizes, "layer_norm": False}
    settings |= {"layer_transformation": "sparsemax_patch" if kiwi else "sparsemax", "load_pretrained_weights": False}
    with contextlib.chdir(folder):
        model = UnifiedMetric(input_segments=["mt", "src"], **settings) if kiwi else RegressionMetric(**settings)
    for name, weight in model.named_parameters():
        if name.endswith(("LayerNorm.weight", "gamma")):
            weight.data.uniform_(0.7, 1.3)
        elif weight.dim() == 1:
            weight.data.normal_(0, 0.5 if "scalar_parameters" in name else 0.1)
        else:
            weight.data.normal_(0, 1 if "embeddings" in name else weight.shape[1] ** -0.5)
    trainer = pytorch_lightning.Trainer(accelerator="cpu", logger=False)
    trainer.strategy.connect(model)
    trainer.save_checkpoint(folder / "checkpoints/model.ckpt")
    (folder / "hparams.yaml").write_text(yaml.safe_dump(dict(model.hparams)))


def load_comet(model: str) -> Any:
    """From a folder, whose settings may name the encoder by a relative path, or from the hub."""
    if not Path(model).is_dir():
        return comet.load_from_checkpoint(comet.download_model(model)).eval()
    with contextlib.chdir(model):
        return comet.load_from_checkpoint(Path("checkpoints/model.ckpt").absolute()).eval()


for module in (mbrs.metrics.comet, mbrs.metrics.cometkiwi):
    module.download_model, module.load_from_checkpoint = str, load_comet


def run_mbrs(command: str, *arguments: str) -> None:
    """`mbrs-decode` or `mbrs-generate`, in this process."""
    sys.argv = [f"mbrs-{command}", *arguments]
    getattr(mbrs.cli, command).cli_main()
