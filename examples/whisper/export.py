"""Exports Whisper with Optimum, and writes what else the example needs beside it.

Needs: pip install torch optimum-onnx onnxruntime
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import numpy_helper, parser
from optimum.exporters.onnx import main_export
from transformers import GenerationConfig, WhisperConfig, WhisperProcessor
from transformers.models.whisper.tokenization_whisper import bytes_to_unicode

SPECTROGRAM = """
<ir_version: 8, opset_import: ["": 18]>
spectrogram (float[batch_size, 480000] samples) => (float[batch_size, ?, 3000] features)
<int64[1] channel = {1}, int64[6] pads = {0, 0, 200, 0, 0, 40}, float least = {1e-10},
 float per_ln = {0.4342944819}, float range = {8}, float four = {4}> {
  signal = Unsqueeze(samples, channel)
  padded = Pad<mode = "reflect">(signal, pads)
  parts = Conv<strides = [160]>(padded, fourier)
  squares = Mul(parts, parts)
  mel = MatMul(filters, squares)
  positive = Max(mel, least)
  ln = Log(positive)
  level = Mul(ln, per_ln)
  peak = ReduceMax(level)
  floor = Sub(peak, range)
  clipped = Max(level, floor)
  shifted = Add(clipped, four)
  features = Div(shifted, four)
}
"""


def spectrogram(mel_filters: NDArray[Any]) -> onnx.ModelProto:
    """The log-mel front end, with the Fourier transform of each frame as a convolution."""
    angles = 2 * np.pi * np.outer(np.arange(201), np.arange(400)) / 400
    fourier = np.concatenate([np.cos(angles), np.sin(angles)]) * np.hanning(401)[:-1]
    weights = {"fourier": fourier[:, None, :], "filters": np.tile(mel_filters.T, 2)}
    model = parser.parse_model(SPECTROGRAM)
    for name, weight in weights.items():
        model.graph.initializer.append(numpy_helper.from_array(weight.astype(np.float32), name))
    return model


def biases(generation: GenerationConfig, size: int) -> NDArray[np.float32]:
    """For each position, 0 for the tokens that may come there: a prompt, and then text."""
    text = set(range(generation.eos_token_id + 1)) - set(generation.suppress_tokens)
    allowed = [
        {generation.no_timestamps_token_id},
        text - {*generation.begin_suppress_tokens},
        text,
    ]
    if generation.is_multilingual:
        allowed[:0] = [set(generation.lang_to_id.values()), {generation.task_to_id["transcribe"]}]
    table = np.full((len(allowed), size), -np.inf, np.float32)
    for row, tokens in zip(table, allowed, strict=True):
        row[list(tokens)] = 0
    return table


def vocabulary(processor: WhisperProcessor, size: int) -> NDArray[np.uint8]:
    """A row of bytes for each token of text, filled up with zeros."""
    byte_of = {letter: byte for byte, letter in bytes_to_unicode().items()}
    tokens = processor.tokenizer.convert_ids_to_tokens(range(size))
    rows = np.array([bytes(byte_of[letter] for letter in token) for token in tokens])
    return rows.view(np.uint8).reshape(size, -1)


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("folder", type=Path)
    options.add_argument("--model", default="openai/whisper-tiny", help="a name or a folder")
    arguments = options.parse_args()
    folder, name = arguments.folder, arguments.model

    task = "automatic-speech-recognition-with-past"
    main_export(name, folder, task=task, no_post_process=True, do_validation=False)
    config = WhisperConfig.from_pretrained(name)
    generation = GenerationConfig.from_pretrained(name)
    processor = WhisperProcessor.from_pretrained(name)
    start, end = generation.decoder_start_token_id, generation.eos_token_id
    sizes = [config.max_target_positions, config.decoder_layers, config.max_source_positions]
    onnx.save(spectrogram(processor.feature_extractor.mel_filters), folder / "spectrogram.onnx")
    np.save(folder / "biases.npy", biases(generation, config.vocab_size))
    np.save(folder / "vocabulary.npy", vocabulary(processor, end))
    np.save(folder / "settings.npy", np.array([start, end, *sizes], np.int64))
    print(f"Wrote {folder}")


if __name__ == "__main__":
    main()
