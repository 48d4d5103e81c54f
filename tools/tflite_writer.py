"""Writes int8 .tflite models with seeded weights, and runs them on LiteRT's reference kernels."""

import copy
import math
import struct
from collections.abc import Sequence
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

Pair = tuple[int, int]  # Rows, and then columns.


class Writer:
    """Each layer takes tensors' indexes, and returns its output's."""

    def __init__(self, seed: int) -> None:
        self.random = np.random.default_rng(seed)
        self.graph = schema.SubGraphT()
        self.graph.tensors, self.graph.operators = [], []
        self.graph.inputs, self.graph.outputs = [], []
        self.model = schema.ModelT()
        self.model.version, self.model.subgraphs = 3, [self.graph]
        self.model.operatorCodes, self.model.buffers = [], [schema.BufferT()]

    def shape(self, x: int) -> list[int]:
        return list(self.graph.tensors[x].shape)

    def scale(self, x: int) -> float:
        return float(self.graph.tensors[x].quantization.scale[0])

    def tensor(self, shape: Sequence[int], scale: Any, zero: int | None = None) -> int:  # noqa: ANN401
        """`scale` is a number, or one for each channel."""
        tensor = schema.TensorT()
        tensor.name, tensor.shape = f"t{len(self.graph.tensors)}", [int(size) for size in shape]
        tensor.type = schema.TensorType.INT8
        tensor.quantization = schema.QuantizationParametersT()
        tensor.quantization.scale = np.atleast_1d(scale).astype(np.float32)
        zero = int(self.random.integers(-60, 60)) if zero is None else zero
        tensor.quantization.zeroPoint = [zero] * len(tensor.quantization.scale)
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def like(self, x: int, shape: Sequence[int]) -> int:
        return self.tensor(shape, self.scale(x), self.graph.tensors[x].quantization.zeroPoint[0])

    def fill(self, x: int, bound: int = 127, dtype: type = np.int8) -> int:
        """Makes a constant of a tensor."""
        values = self.random.integers(-bound, bound + 1, self.shape(x))
        return self.store(x, values.astype(dtype).tobytes(), dtype)

    def store(self, x: int, data: bytes, dtype: type) -> int:
        self.model.buffers.append(schema.BufferT())
        self.model.buffers[-1].data = np.frombuffer(data, np.uint8)
        self.graph.tensors[x].buffer = len(self.model.buffers) - 1
        self.graph.tensors[x].type = getattr(schema.TensorType, dtype.__name__.upper())
        return x

    def input(self, *shape: int) -> int:
        x = self.tensor(shape, self.random.uniform(0.01, 0.1))
        self.graph.inputs.append(x)
        return x

    def operator(
        self, name: str, inputs: list[int], y: int, kind: str = "", **fields: float
    ) -> int:
        code, operator = schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode = getattr(schema.BuiltinOperator, name)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        operator.opcodeIndex = len(self.model.operatorCodes)
        operator.inputs, operator.outputs = inputs, [y]
        if kind:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{kind}Options")
            operator.builtinOptions = getattr(schema, f"{kind}OptionsT")()
            vars(operator.builtinOptions).update(fields)
        self.model.operatorCodes.append(code)
        self.graph.operators.append(operator)
        return y

    def weights(
        self, x: int, shape: list[int], axis: int, by_channel: bool
    ) -> tuple[int, int, float]:
        """A filter, a bias, and an output's scale at which few values saturate."""
        scales = self.random.uniform(0.004, 0.008, shape[axis] if by_channel else 1)
        weights = self.fill(self.tensor(shape, scales, 0))
        self.graph.tensors[weights].quantization.quantizedDimension = axis
        bias = self.fill(self.tensor([shape[axis]], scales * self.scale(x), 0), 3000, np.int32)
        return weights, bias, self.scale(x) * 0.6 * math.sqrt(math.prod(shape) / shape[axis])

    def slide(self, x: int, size: Pair, stride: Pair, dilation: Pair, same: bool) -> list[int]:
        batch, *image, _ = self.shape(x)
        axes = zip(image, size, stride, dilation, strict=True)
        return [batch, *(-(((0 if same else (k - 1) * d) - n) // s) for n, k, s, d in axes)]

    def conv(
        self,
        x: int,
        channels: int,
        size: Pair = (1, 1),
        stride: Pair = (1, 1),
        *,
        dilation: Pair = (1, 1),
        same: bool = True,
        groups: int = 1,
        depthwise: bool = False,
        by_channel: bool = True,
        activation: int = 0,
    ) -> int:
        depth = self.shape(x)[3]
        shape = [1, *size, channels] if depthwise else [channels, *size, depth // groups]
        weights, bias, scale = self.weights(x, shape, 3 if depthwise else 0, by_channel)
        rows_and_columns = self.slide(x, size, stride, dilation, same)
        return self.operator(
            "DEPTHWISE_CONV_2D" if depthwise else "CONV_2D",
            [x, weights, bias],
            self.tensor([*rows_and_columns, channels], scale),
            "DepthwiseConv2D" if depthwise else "Conv2D",
            padding=0 if same else 1,
            strideH=stride[0],
            strideW=stride[1],
            dilationHFactor=dilation[0],
            dilationWFactor=dilation[1],
            depthMultiplier=channels // depth,
            fusedActivationFunction=activation,
        )

    def pool(
        self, x: int, kind: str, size: Pair, stride: Pair, same: bool = False, activation: int = 0
    ) -> int:
        """`kind` is AVERAGE or MAX."""
        y = self.like(x, [*self.slide(x, size, stride, (1, 1), same), self.shape(x)[3]])
        fields = {"filterHeight": size[0], "filterWidth": size[1], "padding": 0 if same else 1}
        fields |= {"strideH": stride[0], "strideW": stride[1]}
        return self.operator(
            f"{kind}_POOL_2D", [x], y, "Pool2D", fusedActivationFunction=activation, **fields
        )

    def dense(
        self, x: int, units: int, by_channel: bool = False, keep: bool = False, activation: int = 0
    ) -> int:
        *outer, depth = self.shape(x)
        weights, bias, scale = self.weights(x, [units, depth], 0, by_channel)
        y = self.tensor([*(outer if keep else [math.prod(outer)]), units], scale)
        fields = {"keepNumDims": keep, "fusedActivationFunction": activation}
        return self.operator("FULLY_CONNECTED", [x, weights, bias], y, "FullyConnected", **fields)

    def add(self, a: int, b: int, activation: int = 0) -> int:
        shape = np.broadcast_shapes(tuple(self.shape(a)), tuple(self.shape(b)))
        y = self.tensor(shape, (self.scale(a) + self.scale(b)) * 0.9)
        return self.operator("ADD", [a, b], y, "Add", fusedActivationFunction=activation)

    def softmax(self, x: int, beta: float = 1) -> int:
        y = self.tensor(self.shape(x), 1 / 256, -128)
        return self.operator("SOFTMAX", [x], y, "Softmax", beta=beta)

    def reshape(self, x: int, shape: list[int], by_input: bool = True) -> int:
        if not by_input:
            y = self.operator("RESHAPE", [x], self.like(x, shape), "Reshape")
            self.graph.operators[-1].builtinOptions.newShape = shape
            return y
        sizes = self.store(
            self.tensor([len(shape)], []), np.array(shape, "<i4").tobytes(), np.int32
        )
        return self.operator("RESHAPE", [x, sizes], self.like(x, shape))

    def finish(self, *outputs: int) -> bytes:
        self.graph.outputs = list(outputs)
        return pack(self.model)

    def seeded_input(self) -> bytes:
        return self.random.bytes(sum(math.prod(self.shape(x)) for x in self.graph.inputs))


def pack(model: Any) -> bytes:  # noqa: ANN401
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def pack_with_data_behind(model: Any) -> bytes:  # noqa: ANN401
    """The buffers follow the FlatBuffer, with no alignment, and are found by their offsets."""
    model, behind = copy.deepcopy(model), b""
    moved = [buffer for buffer in model.buffers if buffer.data is not None]
    for buffer in moved:
        data, buffer.data = buffer.data.tobytes(), None
        buffer.offset, buffer.size = 2 + len(behind), len(data)
        behind += data
    length = len(pack(model))
    for buffer in moved:
        buffer.offset += length - 2
    return pack(model) + behind


def reference(model: bytes, inputs: bytes) -> bytes:
    """The raw bytes of each output, from those of each input."""
    interpreter = Interpreter(
        model_content=model, experimental_op_resolver_type=OpResolverType.BUILTIN_REF
    )
    interpreter.allocate_tensors()
    for each in interpreter.get_input_details():
        values = np.frombuffer(inputs, np.int8, math.prod(each["shape"]))
        interpreter.set_tensor(each["index"], values.reshape(each["shape"]))
        inputs = inputs[values.size :]
    interpreter.invoke()
    outputs = interpreter.get_output_details()
    return b"".join(interpreter.get_tensor(each["index"]).tobytes() for each in outputs)


def differences(a: bytes, b: bytes) -> list[int]:
    pairs = zip(*(struct.unpack(f"{len(data)}b", data) for data in (a, b)), strict=True)
    return [abs(x - y) for x, y in pairs]
