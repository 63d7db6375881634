"""Downloads real models, and exports each with both of PyTorch's exporters.

Each model gets a folder with its ONNX files, and seeded inputs of several shapes as .npz files.
A file that is already there is kept.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
import transformers
from huggingface_hub import hf_hub_download

FREE = torch.export.Dim.DYNAMIC


class Flat(torch.nn.Module):
    """A model behind a function of plain tensors."""

    def __init__(self, model, call):
        super().__init__()
        self.model, self.call = model, call

    def forward(self, *inputs):
        return self.call(self.model, *inputs)


def tokens(batch, length, vocabulary):
    return torch.randint(vocabulary, (batch, length))


def padded_mask(batch, length):
    """Each row after the first is one token shorter."""
    return (torch.arange(length) < (length - torch.arange(batch)).clamp(min=1)[:, None]).long()


def sentences():
    return [
        {
            "input_ids": tokens(batch, length, 30000),
            "attention_mask": padded_mask(batch, length),
            "token_type_ids": tokens(batch, length, 2),
        }
        for batch, length in ((2, 16), (1, 1), (3, 37), (1, 128))
    ]


def minilm():
    model = transformers.AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    feeds = sentences()
    return Flat(model, lambda m, *x: m(*x).last_hidden_state), feeds, dict.fromkeys(feeds[0], (0, 1))


def classifier(name, shapes, axes):
    model = transformers.AutoModelForImageClassification.from_pretrained(name)
    feeds = [{"pixels": torch.randn(batch, 3, height, width)} for batch, height, width in shapes]
    return Flat(model, lambda m, x: m(x).logits), feeds, {"pixels": axes}


def resnet50():
    return classifier("microsoft/resnet-50", ((2, 96, 128), (1, 224, 224), (3, 65, 71)), (0, 2, 3))


def vit():
    return classifier("google/vit-base-patch16-224", ((2, 224, 224), (1, 224, 224)), (0,))


def distilgpt2():
    def step(model, ids, mask, *past):
        cache = transformers.DynamicCache()
        for layer in range(6):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        logits = model(ids, attention_mask=mask, past_key_values=cache).logits
        return logits, *(tensor for layer in cache.layers for tensor in (layer.keys, layer.values))

    feeds = [
        {
            "input_ids": tokens(batch, new, 50000),
            "attention_mask": padded_mask(batch, old + new),
            **{f"past_{at}": torch.randn(batch, 12, old, 64) for at in range(12)},
        }
        for batch, old, new in ((2, 5, 3), (1, 0, 7), (1, 128, 1), (3, 17, 2))
    ]
    axes = {name: (0, 2) if name.startswith("past") else (0, 1) for name in feeds[0]}
    return Flat(transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2"), step), feeds, axes


def whisper():
    def decode(model, features, ids):
        # Without a mask it calls torch.diff, which the TorchScript exporter lacks.
        mask = torch.ones_like(ids)
        return model(features, decoder_input_ids=ids, decoder_attention_mask=mask, use_cache=False).logits

    model = transformers.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")
    feeds = [
        {"features": torch.randn(batch, 80, 3000) / 2, "tokens": tokens(batch, length, 50000)}
        for batch, length in ((2, 4), (1, 1), (1, 23))
    ]
    return Flat(model, decode), feeds, {"features": (0,), "tokens": (0, 1)}


def save_feeds(feeds, folder):
    folder.mkdir(parents=True, exist_ok=True)
    for at, feed in enumerate(feeds):
        np.savez(folder / f"feed{at}.npz", **{name: tensor.numpy() for name, tensor in feed.items()})


def export(recipe, folder):
    missing = [name for name in ("torchscript", "dynamo") if not (folder / f"{name}.onnx").exists()]
    if not missing:
        return
    model, feeds, axes = recipe()
    save_feeds(feeds, folder)
    options = {
        "torchscript": {
            "dynamo": False,
            "dynamic_axes": {name: {axis: f"{name}_{axis}" for axis in free} for name, free in axes.items()},
        },
        "dynamo": {"dynamic_shapes": (tuple(dict.fromkeys(free, FREE) for free in axes.values()),)},
    }
    for name in missing:
        print(f"Exporting {folder.name} with {name}", flush=True)
        with tempfile.TemporaryDirectory(dir=folder) as partial, torch.no_grad():
            example, path = tuple(feeds[0].values()), Path(partial) / f"{name}.onnx"
            torch.onnx.export(
                model.eval(), example, path, input_names=list(axes), verbose=False, **options[name]
            )
            # The model goes last, so that it is never there without its data.
            for file in sorted(Path(partial).iterdir(), reverse=True):
                file.rename(folder / file.name)


def main(root):
    published = root / "xenova_minilm"
    torch.manual_seed(0)
    save_feeds(sentences(), published)
    if not (published / "published.onnx").exists():
        shutil.copy(
            hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), published / "published.onnx"
        )
    for recipe in (minilm, resnet50, vit, distilgpt2, whisper):
        torch.manual_seed(0)
        export(recipe, root / recipe.__name__)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
