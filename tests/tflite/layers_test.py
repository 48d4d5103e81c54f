"""The reader and the int8 kernels, against LiteRT's reference kernels, on seeded layers."""

import copy
import gzip
import io
import math
import os
import random
import subprocess
import tempfile
import unittest
import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from tflite_writer import Writer, differences, pack, pack_with_data_behind, reference

SEEDS = range(*map(int, os.environ.get("STEPGRAPH_LAYER_SEEDS", "0:40").split(":")))
Layer = Callable[[Writer, random.Random], int]


def run(models: list[tuple[bytes, bytes]]) -> list[tuple[str, bytes]]:
    """For each model and its input: the arena's size or the refusal, and the output."""
    with tempfile.TemporaryDirectory() as folder:
        names = [Path(folder, str(i)) for i in range(len(models))]
        for name, (model, given) in zip(names, models, strict=True):
            name.with_suffix(".tflite").write_bytes(model)
            name.with_suffix(".in").write_bytes(given)
            name.with_suffix(".out").touch()
        lines = subprocess.check_output([os.environ["RUN_LAYERS"], *names]).split(b"\n")[:-1]
        outputs = [name.with_suffix(".out").read_bytes() for name in names]
    return [(line.decode(errors="replace"), out) for line, out in zip(lines, outputs, strict=True)]


def temporary(writer: Writer, *shape: int) -> int:
    """An input's copy, which an operation may overwrite."""
    return writer.reshape(writer.input(math.prod(shape)), list(shape))


def pair(dice: random.Random, most: int) -> tuple[int, int]:
    return dice.randint(1, most), dice.randint(1, most)


def image(writer: Writer, dice: random.Random, least: list[int], depth: int) -> int:
    sizes = [size + dice.randint(0, 9) for size in least]
    return temporary(writer, dice.choice([1, 1, 2, 3]), *sizes, depth)


def convolution(writer: Writer, dice: random.Random, depthwise: bool = False) -> int:
    size, dilation, same = pair(dice, 5), pair(dice, dice.choice([1, 3])), dice.random() < 0.6
    least = [1 if same else (k - 1) * d + 1 for k, d in zip(size, dilation, strict=True)]
    groups = dice.randint(1, 6) if depthwise else dice.choice([1, 1, 2, 3])
    return writer.conv(
        image(writer, dice, least, groups * (1 if depthwise else dice.randint(1, 5))),
        groups * dice.randint(1, 3 if depthwise else 8),
        size,
        pair(dice, dice.choice([1, 4])),
        dilation=dilation,
        same=same,
        groups=groups,
        depthwise=depthwise,
        by_channel=dice.random() < 0.7,
        activation=dice.randint(0, 3),
    )


def pooling(writer: Writer, dice: random.Random) -> int:
    size, same = pair(dice, 6), dice.random() < 0.5
    x = image(writer, dice, [1, 1] if same else list(size), dice.randint(1, 6))
    kind = dice.choice(["AVERAGE", "MAX"])
    return writer.pool(x, kind, size, pair(dice, 3), same, dice.randint(0, 3))


def dense(writer: Writer, dice: random.Random) -> int:
    x = temporary(writer, *pair(dice, 3), dice.randint(1, 70))
    by_channel, keep = dice.random() < 0.5, dice.random() < 0.5
    return writer.dense(x, dice.randint(1, 40), by_channel, keep, dice.randint(0, 3))


def addition(writer: Writer, dice: random.Random) -> int:
    whole = [dice.randint(2, 5) for _ in range(dice.randint(1, 5))]
    part = [dice.choice([size, size, 1]) for size in whole[dice.randint(0, len(whole)) :]]
    x = temporary(writer, *[dice.choice([size] * 5 + [1]) for size in whole])
    other = dice.choice([x, -1, -1, -1])
    if other < 0:
        other = (
            writer.fill(writer.tensor(part, 0.03)) if dice.random() < 0.5 else writer.input(*part)
        )
    a, b = dice.sample([x, other], 2)
    return writer.add(a, b, dice.randint(0, 3))


def softmax(writer: Writer, dice: random.Random) -> int:
    x = temporary(writer, *pair(dice, 3), dice.choice([1, 2, 10, 37, 400]))
    return writer.softmax(x, dice.choice([0.1, 0.5, 1, 1, 3, 50]))


def small_network(seed: int = 0) -> Writer:
    writer = Writer(seed)
    x = writer.conv(writer.input(1, 6, 5, 2), 4, (3, 3), activation=1)
    x = writer.add(x, writer.conv(x, 4, (2, 3), depthwise=True))
    x = writer.reshape(writer.pool(x, "MAX", (2, 2), (2, 2)), [1, 24], by_input=False)
    writer.finish(writer.softmax(writer.dense(x, 5)))
    return writer


def change(writer: Writer, dice: random.Random) -> None:
    """Changes a number in one of the model's tables, or the items of a list."""
    graph = writer.graph
    parts = [graph, *graph.operators, *graph.tensors, *writer.model.operatorCodes]
    parts += [each.quantization for each in graph.tensors]
    parts += [each.builtinOptions for each in graph.operators if each.builtinOptions] * 3
    part = dice.choice(parts)
    fields = {k: v for k, v in vars(part).items() if isinstance(v, int | float | list | np.ndarray)}
    name, value = dice.choice(list(fields.items()))
    if isinstance(value, bool):
        setattr(part, name, not value)
    elif isinstance(value, int | float):
        wide = name.startswith(("stride", "filter", "dilation", "beta"))
        numbers = [0, 1, 2, 3, 4, 9, 17, 22, 25, *([-1, 1 << 15, 1 << 30, (1 << 31) - 1] * wide)]
        setattr(part, name, dice.choice(numbers))
    elif items := list(value):
        at, how = dice.randrange(len(items)), dice.randrange(8)
        if how == 0:
            del items[at]
        elif how == 1 or name in ("tensors", "operators"):
            items.insert(at, copy.deepcopy(dice.choice(items)))
        elif name == "scale":
            items[at] = dice.choice([0, -1, 1e-45, 1e-20, 1e-6, 1, 1e6, 3e38, math.inf, math.nan])
        else:
            edges = [-129, -128, -1, 127, 1 << 15, 1 << 29, (1 << 31) - 1]
            items[at] = dice.choice([dice.randrange(16), dice.randrange(4), dice.choice(edges)])
        setattr(part, name, items)


def changed_model(dice: random.Random) -> bytes:
    writer = small_network()
    if dice.random() < 0.7:
        writer = Writer(0)
        y = dice.choice([convolution, pooling, dense, addition, softmax])(writer, dice)
        writer.graph.outputs = [writer.reshape(y, [math.prod(writer.shape(y))])]
    for _ in range(dice.choice([1, 1, 2, 3])):
        change(writer, dice)
    return pack(writer.model)


def with_zip_appended(model: bytes) -> bytes:
    """As TensorFlow Lite's metadata tools leave a model."""
    file = io.BytesIO(model)
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("labels.txt", "yes\nno\n")
    return file.getvalue()


class Kernels(unittest.TestCase):
    def check(self, layer: Layer) -> None:
        """LiteRT's dense layer rounds once; ours rounds twice, as TensorFlow Lite Micro's does."""
        models, apart = [], []
        for seed in SEEDS:
            writer = Writer(seed)
            y = layer(writer, random.Random(seed))
            operands = writer.graph.operators[0].outputs[0], y
            apart.append(sum(math.prod(writer.shape(x)) for x in operands))
            model = writer.finish(writer.reshape(y, [math.prod(writer.shape(y))]))
            models.append((model, writer.seeded_input()))
        errors, overlapped = [], 0
        for seed, case, (arena, output), both in zip(
            SEEDS, models, run(models), apart, strict=True
        ):
            self.assertTrue(arena.isdigit(), f"seed {seed}: {arena}")
            errors += differences(output, reference(*case))
            self.assertLessEqual(max(errors), 1, f"seed {seed}")
            overlapped += int(arena) < both
        self.assertLess(sum(errors), len(errors) / 50)
        self.assertGreater(overlapped, len(models) * 0.6)

    def test_convolution(self) -> None:
        self.check(convolution)

    def test_depthwise_convolution(self) -> None:
        self.check(lambda writer, dice: convolution(writer, dice, depthwise=True))

    def test_pooling(self) -> None:
        self.check(pooling)

    def test_fully_connected(self) -> None:
        self.check(dense)

    def test_add(self) -> None:
        self.check(addition)

    def test_softmax(self) -> None:
        self.check(softmax)


class Reader(unittest.TestCase):
    def test_other_forms_of_a_model_give_the_same_result(self) -> None:
        writer = small_network()
        writer.finish(*(operator.outputs[0] for operator in writer.graph.operators))
        with_bias = [each for each in writer.graph.operators if len(each.inputs) == 3]
        for operator in with_bias:
            writer.fill(operator.inputs[2], 0, np.int32)
        forms = [pack(writer.model), pack_with_data_behind(writer.model)]
        forms.append(with_zip_appended(forms[0]))
        for code in writer.model.operatorCodes:
            code.builtinCode = 0
        forms.append(pack(writer.model))
        for code in writer.model.operatorCodes:
            code.builtinCode, code.deprecatedBuiltinCode = code.deprecatedBuiltinCode, 0
        forms.append(pack(writer.model))
        for bias in ([-1], []):
            for operator in with_bias:
                operator.inputs[2:] = bias
            forms.append(pack(writer.model))
        for tensor in writer.graph.tensors:
            tensor.name = "the same"
        forms.append(pack(writer.model))
        given = writer.seeded_input()
        outputs = [output for _, output in run([(form, given) for form in forms])]
        self.assertLessEqual(max(differences(outputs[0], reference(forms[0], given))), 1)
        self.assertEqual(outputs, outputs[:1] * len(forms))

    def test_a_refusal_names_its_cause(self) -> None:
        changes: list[tuple[str, Callable[[Writer], object], str, object]] = [
            ("supported: LOGISTIC", lambda w: w.model.operatorCodes[0], "builtinCode", 14),
            ("supported: GELU", lambda w: w.model.operatorCodes[0], "builtinCode", 150),
            ("int8 inputs and outputs", lambda w: w.model.operatorCodes[0], "builtinCode", 114),
            ("custom operator", lambda w: w.model.operatorCodes[0], "builtinCode", 32),
            ("'t0' is of type FLOAT32", lambda w: w.graph.tensors[0], "type", 0),
            ("quantise the whole model", lambda w: w.graph.tensors[0], "type", 3),
            ("(CONV_2D): tensor 1 't1' is of type INT4", lambda w: w.graph.tensors[1], "type", 17),
            ("is not quantised", lambda w: w.graph.tensors[3], "quantization", None),
            ("a variable", lambda w: w.graph.tensors[3], "isVariable", True),
            ("at least 1", lambda w: w.graph.tensors[0], "shape", [-1, 6, 5, 2]),
            ("over the limit", lambda w: w.graph.tensors[0], "shape", [1 << 30] * 4),
            ("the shape [1, 6, 5, 4]", lambda w: w.graph.tensors[3], "shape", [1, 5, 6, 4]),
            ("its buffer has 72", lambda w: w.graph.tensors[1], "shape", [4, 3, 3, 3]),
            ("does not fit its input", lambda w: w.graph.tensors[0], "shape", [1, 6, 5, 3]),
            ("buffer 99", lambda w: w.graph.tensors[1], "buffer", 99),
            ("zero points must be 0", lambda w: w.graph.tensors[1].quantization, "zeroPoint", [1]),
            ("not finite", lambda w: w.graph.tensors[0].quantization, "scale", [math.nan]),
            ("no tensor 99", lambda w: w.graph.operators[0], "inputs", [99, 1, 2]),
            ("written twice", lambda w: w.graph.operators[2], "outputs", [3]),
            ("the stride 0", lambda w: w.graph.operators[0].builtinOptions, "strideW", 0),
            ("TANH", lambda w: w.graph.operators[0].builtinOptions, "fusedActivationFunction", 4),
            ("beta", lambda w: w.graph.operators[-1].builtinOptions, "beta", -1),
            ("no output", lambda w: w.graph, "outputs", []),
        ]
        whole = small_network().model
        cases = {
            "TFL3": b"\x08\x07 an ONNX model",
            "empty": b"",
            "cut short": pack(whole)[:900],
            "gzip": gzip.compress(pack(whole)),
            "zip archive": with_zip_appended(b""),
            "HDF5": b"\x89HDF\r\n\x1a\n",
            "Git LFS": b"version https://git-lfs.github.com/spec/v1\n",
            "web page": b"<!DOCTYPE html>\n<html>",
            "C array": f"char m[] = {{{', '.join(f'{b:#04x}' for b in pack(whole))}}};".encode(),
        }
        cases["ends beyond it"] = pack_with_data_behind(whole)[:-1]
        for words, part, field, value in changes:
            writer = small_network()
            setattr(part(writer), field, value)
            cases[words] = pack(writer.model)
        for words, (line, _) in zip(cases, run([(m, b"") for m in cases.values()]), strict=True):
            self.assertIn(words, line)

    def test_a_damaged_file_is_refused_or_runs(self) -> None:
        whole, models = pack(small_network().model), []
        for seed in range(SEEDS.start * 25, SEEDS.stop * 25):
            dice, model = random.Random(seed), bytearray(whole)
            for _ in range(dice.choice([1, 1, 2, 6])):
                at = dice.randrange(len(model))
                model[at] = dice.choice([0, 1, 127, 255, model[at] ^ 1 << dice.randrange(8)])
            cut = dice.randrange(len(model)) if dice.random() < 0.1 else None
            models.append(bytes(model[:cut]))
        self.check_refused_or_run(models)

    def test_a_model_with_changed_tables_is_refused_or_runs(self) -> None:
        seeds = range(SEEDS.start * 15, SEEDS.stop * 15)
        self.check_refused_or_run([changed_model(random.Random(seed)) for seed in seeds])

    def check_refused_or_run(self, models: list[bytes]) -> None:
        lines = [line for line, _ in run([(model, b"") for model in models])]
        self.assertEqual([each for each in enumerate(lines) if each[1].startswith("fault")], [])
        refused = sum(line.startswith("refused: ") for line in lines)
        self.assertTrue(len(models) / 4 < refused < len(models) * 0.9, refused)


if __name__ == "__main__":
    unittest.main()
