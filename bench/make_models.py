"""Writes the benchmark models as ONNX case folders: NAME/model.onnx and NAME/test_data_set_K/.

Weights and inputs are seeded, and the expected outputs come from ONNX Runtime. The first data set
has the shapes to time. A case that is already there is kept.
"""

import argparse
import shutil
import sys
import tempfile
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import networks
import numpy as np
import onnx
import onnxruntime
import torch
import torchvision
from huggingface_hub import hf_hub_download
from onnxruntime import quantization
from torch import Tensor, nn

# Each maker writes a model to the path it is given, and returns the inputs of its data sets.
DataSets = Sequence[Sequence[Tensor]]
Maker = Callable[[Path], DataSets]
# For each input or output, by name: the names of its dynamic axes.
Axes = dict[str, dict[int, str]]


def export(network: nn.Module, path: Path, sample: object, inputs: Axes, outputs: Axes) -> None:
    # Only the TorchScript exporter writes `Loop` and `If` from a script.
    torch.onnx.export(
        network,
        sample,
        path,
        dynamo=False,
        opset_version=17,
        input_names=list(inputs),
        output_names=list(outputs),
        dynamic_axes={name: axes for name, axes in (inputs | outputs).items() if axes},
    )


def classifier(architecture: Callable[[], nn.Module], path: Path) -> DataSets:
    network = networks.randomise(architecture())
    networks.measure_statistics(network, networks.images(8, 224))
    data_sets = [(networks.images(1, 224),) for _ in range(2)]
    export(network, path, data_sets[0], {"image": {}}, {"logits": {}})
    return data_sets


def vit_small() -> nn.Module:
    return torchvision.models.VisionTransformer(
        image_size=224, patch_size=16, num_layers=12, num_heads=6, hidden_dim=384, mlp_dim=1536
    )


def sentences(shapes: Sequence[tuple[int, int]] = ((1, 128), (2, 32), (1, 1), (3, 64))) -> DataSets:
    """Tokens, an attention mask and segments. Each row after the first ends in more padding."""
    data_sets = []
    for batch, length in shapes:
        tokens = torch.randint(1000, networks.VOCABULARY, (batch, length))
        attended = torch.arange(length) < length - 5 * torch.arange(batch)[:, None]
        segments = (torch.arange(length) > length // 2).expand(batch, length)
        data_sets.append((tokens, attended.long(), segments.long()))
    return data_sets


def bert(path: Path) -> DataSets:
    network = networks.randomise(networks.Bert(layers=4, width=512, heads=8))
    data_sets = sentences()
    axes = {0: "batch", 1: "length"}
    inputs = dict.fromkeys(["input_ids", "attention_mask", "token_type_ids"], axes)
    outputs = {"last_hidden_state": axes, "pooler_output": {0: "batch"}}
    export(network, path, data_sets[1], inputs, outputs)
    return data_sets


def bert_lengths(path: Path) -> DataSets:
    """150 lengths from 8 to 255, each once."""
    bert(path)
    return sentences([(1, 8 + int(length)) for length in torch.randperm(248)[:150]])


def write_text(path: Path, graph: str) -> None:
    onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> g {graph}'), path)


def counted_loop(path: Path) -> DataSets:
    write_text(
        path,
        """(float[16] x) => (float[] y, float[] rows) <int64 n = {20000}> {
          y, rows = Loop<body = b (int64 i, bool c, float[16] v) => (bool d, float[] u, float[] r) {
            d = Identity(c)  r = Tanh(v)  u = Sub(x, r) }>(n, , x) }""",
    )
    return [(torch.randn(16),)]


def many_loops(path: Path) -> DataSets:
    loops = " ".join(
        f"""x{k + 1} = Loop<body = b (int64 i, bool c, float[16] v) => (bool d, float[16] u) {{
              d = Identity(c)  u = Cos(v) }}>(n, , x{k})"""
        for k in range(2000)
    )
    write_text(path, f"(float[16] x0) => (float[] x2000) <int64 n = {{3}}> {{ {loops} }}")
    return [(torch.randn(16),)]


def tall_convolution(path: Path) -> DataSets:
    """As a 1-D network looks when it was exported with 2-D layers."""
    data_sets = [(torch.randn(1, 192, 400, 1),)]
    export(
        networks.randomise(nn.Conv2d(192, 384, (7, 1))), path, data_sets[0], {"x": {}}, {"y": {}}
    )
    return data_sets


def ssdlite(path: Path) -> DataSets:
    network = torchvision.models.detection.ssdlite320_mobilenet_v3_large(weights_backbone=None)
    networks.randomise(network)
    features = nn.Sequential(network.backbone, networks.Values(), network.head)
    # The network takes pixels from 0 to 1, and maps them to -1 to 1 for its backbone.
    networks.measure_statistics(features, networks.images(16, 320).tanh())
    data_sets = [((networks.images(1, 320).tanh() + 1) / 2,) for _ in range(2)]

    # A threshold that a few dozen boxes of each image pass, as in a trained detector.
    logits = features(torch.cat([image for (image,) in data_sets]) * 2 - 1)["cls_logits"]
    best = logits.softmax(-1)[..., 1:].flatten(1).topk(41).values
    network.score_thresh = float(best[:, -2:].mean(1).min())

    outputs = {name: {0: "detections"} for name in ["boxes", "scores", "labels"]}
    export(network, path, data_sets[0], {"image": {}}, outputs)
    return data_sets


def decoding_loop(path: Path) -> DataSets:
    network = torch.jit.script(networks.randomise(networks.DecodingLoop(512, vocabulary=4096)))
    data_sets = [(torch.randn(1, 512), torch.tensor(limit)) for limit in [32, 1, 0, 64]]
    outputs = {"tokens": {0: "length"}, "history": {0: "length"}}
    export(network, path, data_sets[0], {"state": {}, "limit": {}}, outputs)
    return data_sets


def decoder_step(path: Path) -> DataSets:
    layers, width, heads, vocabulary = 4, 512, 8, 4096
    network = networks.randomise(networks.DecoderStep(layers, width, heads, vocabulary))
    caches = [f"{layer}.{kind}" for layer in range(layers) for kind in ["key", "value"]]
    data_sets = [
        (
            torch.randint(vocabulary, (batch, length)),
            *(torch.randn(batch, heads, past, width // heads) for _ in caches),
        )
        for batch, length, past in [(1, 1, 32), (1, 8, 0), (2, 3, 5), (1, 1, 33)]
    ]
    axes = {0: "batch", 1: "length"}
    inputs = {"input_ids": axes} | {f"past.{name}": {0: "batch", 2: "past"} for name in caches}
    outputs = {"logits": axes} | {f"present.{name}": {0: "batch", 2: "total"} for name in caches}
    export(network, path, data_sets[2], inputs, outputs)
    return data_sets


class CalibrationImages:
    def __init__(self, count: int) -> None:
        self.feeds = ({"image": networks.images(1, 224).numpy()} for _ in range(count))

    def get_next(self) -> object:
        return next(self.feeds, None)


def resnet18_qdq(path: Path) -> DataSets:
    data_sets = classifier(torchvision.models.resnet18, path)
    quantization.quantize_static(
        onnx.load(path),
        path,
        CalibrationImages(8),
        quant_format=quantization.QuantFormat.QDQ,
        per_channel=True,
        # Without VNNI, full-range weights overflow ONNX Runtime's 16-bit sums.
        reduce_range=True,
        activation_type=quantization.QuantType.QUInt8,
    )
    return data_sets


def minilm(path: Path) -> DataSets:
    shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path)
    return sentences()


def piper(path: Path) -> DataSets:
    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    shutil.copyfile(hf_hub_download("rhasspy/piper-voices", voice), path)
    scales = torch.tensor([0.0, 1.0, 0.0])  # No noise, so that the speech is repeatable.
    return [(torch.randint(3, 60, (1, n)), torch.tensor([n]), scales) for n in [64, 17]]


CLASSIFIERS = ["resnet18", "resnet50", "mobilenet_v2", "densenet121", "efficientnet_b0"]
MADE: dict[str, Maker] = {
    **{name: partial(classifier, getattr(torchvision.models, name)) for name in CLASSIFIERS},
    "squeezenet": partial(classifier, torchvision.models.squeezenet1_1),
    "vit": partial(classifier, vit_small),
    "bert": bert,
    "bert_lengths": bert_lengths,
    "counted_loop": counted_loop,
    "many_loops": many_loops,
    "tall_convolution": tall_convolution,
    "ssdlite": ssdlite,
    "decoding_loop": decoding_loop,
    "decoder_step": decoder_step,
    "resnet18_qdq": resnet18_qdq,
}
DOWNLOADED: dict[str, Maker] = {"minilm": minilm, "piper": piper}


def write_data_sets(case: Path, data_sets: DataSets) -> str:
    """Returns a description of the first output of the first few."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(case / "model.onnx", options)
    descriptions = []
    for index, tensors in enumerate(data_sets):
        inputs = {
            info.name: tensor.numpy()
            for info, tensor in zip(session.get_inputs(), tensors, strict=True)
        }
        names = [info.name for info in session.get_outputs()]
        outputs = dict(zip(names, session.run(names, inputs), strict=True))
        if not all(array.size > 0 and np.isfinite(array).all() for array in outputs.values()):
            raise ValueError(f"data set {index} has an output that is empty or not finite")
        folder = case / f"test_data_set_{index}"
        folder.mkdir()
        for kind, arrays in [("input", inputs), ("output", outputs)]:
            for k, (name, array) in enumerate(arrays.items()):
                onnx.save_tensor(
                    onnx.numpy_helper.from_array(array, name), folder / f"{kind}_{k}.pb"
                )
        first = outputs[names[0]]
        descriptions.append(f"{list(first.shape)} up to {np.abs(first).max():.3g}")
    return "; ".join(descriptions[:4])


def make_case(folder: Path, name: str) -> None:
    """Makes `folder/name`, whole or not at all."""
    if (folder / name).exists():
        return
    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    torch.backends.mha.set_fastpath_enabled(False)  # Its fused operation has no ONNX form.
    with tempfile.TemporaryDirectory(dir=folder) as scratch, torch.no_grad():
        case = Path(scratch) / name
        case.mkdir()
        with warnings.catch_warnings(action="ignore"):
            data_sets = (MADE | DOWNLOADED)[name](case / "model.onnx")
        outputs = write_data_sets(case, data_sets)
        megabytes = (case / "model.onnx").stat().st_size / 1e6
        case.rename(folder / name)
    print(f"{name}: {megabytes:.0f} MB, first output {outputs}", file=sys.stderr)


def main() -> None:
    known = [*MADE, *DOWNLOADED]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"one of: {', '.join(known)}")
    parser.add_argument("--download", action="store_true", help=f"add {' and '.join(DOWNLOADED)}")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in known]:
        parser.error(f"no model is named {unknown[0]}; choose from {', '.join(known)}")
    for name in [*(arguments.names or MADE), *(DOWNLOADED if arguments.download else [])]:
        make_case(arguments.folder, name)


if __name__ == "__main__":
    main()
