// Transcribes a sound file with Whisper, on a pretend NPU with ONNX Runtime for the rest.
// docs/whisper.md walks through it.
#include <CLI/CLI.hpp>
#include <chrono>
#include <cstdint>
#include <exception>
#include <filesystem>
#include <iostream>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "audio.hpp"
#include "stepgraph/report/explain.hpp"
#include "transcriber.hpp"

namespace {

namespace sg = stepgraph;
using Clock = std::chrono::steady_clock;

struct Arguments {
  std::string folder;
  std::string sound;
  int threads = 0;
  bool without_npu = false;
  bool prints_tokens = false;
  bool explains = false;
};

/// Each row holds a token's bytes, and then zeros.
std::string_view text_of(const sg::onnx::TensorValue& vocabulary, std::int64_t token) {
  const std::int64_t width = vocabulary.shape()[1];
  if (token >= vocabulary.shape()[0]) return {};
  const std::string_view row(vocabulary.values<char>().data() + (token * width),
                             static_cast<std::size_t>(width));
  return row.substr(0, row.find('\0'));
}

void transcribe(const Arguments& arguments) {
  whisper::AudioFile audio(arguments.sound);
  const std::filesystem::path folder = arguments.folder;
  const auto vocabulary = whisper::read_table(folder, "vocabulary.npy", sg::ElementType::u8);
  const whisper::Npu npu;
  whisper::Transcriber transcriber(
      folder, arguments.without_npu ? std::nullopt : std::optional(npu), arguments.threads);
  const std::uint64_t weight_bytes = npu.take_traffic().bytes;
  if (arguments.explains)
    std::cerr << sg::explain(transcriber.stage(transcriber.next).plan) << '\n';

  const auto print = [&](std::int64_t token) {
    arguments.prints_tokens ? std::cout << token << ' ' : std::cout << text_of(vocabulary, token);
    std::cout.flush();
  };
  whisper::Traffic decoding;
  std::uint64_t tokens = 0;
  std::chrono::duration<double, std::milli> time{};
  for (auto window = audio.next_window(); !window.empty(); window = audio.next_window()) {
    print(transcriber.start(window));
    npu.take_traffic();  // The encoder's copies are left out.
    const Clock::time_point start = Clock::now();
    for (; const auto token = transcriber.next_token(); ++tokens) print(*token);
    time += Clock::now() - start;
    decoding.add(npu.take_traffic());
    std::cout << std::endl;  // NOLINT(performance-avoid-endl): it comes before the figures
  }
  if (tokens == 0) return;
  std::cerr << tokens << " tokens after the first, in "
            << time.count() / static_cast<double>(tokens) << " ms each.\n";
  if (arguments.without_npu) return;
  std::cerr << "Copied to the NPU once: " << weight_bytes << " bytes of weights.\n"
            << "Copied for each token: " << decoding.bytes / tokens << " bytes in "
            << decoding.copies / tokens << " copies, the largest of " << decoding.largest
            << " bytes.\n";
}

}  // namespace

int main(int argc, char** argv) {
  Arguments arguments;
  CLI::App app("Transcribes speech with Whisper, on a pretend NPU");
  app.add_option("MODEL", arguments.folder, "The folder that export.py wrote")
      ->required()
      ->check(CLI::ExistingDirectory);
  app.add_option("SOUND", arguments.sound, "A WAV, FLAC, Ogg or MP3 file")->required();
  app.add_option("--threads", arguments.threads, "ONNX Runtime's; by default one for each core")
      ->check(CLI::Range(1, 1024));
  app.add_flag("--no-npu", arguments.without_npu, "Run on ONNX Runtime alone");
  app.add_flag("--tokens", arguments.prints_tokens, "Print the tokens' numbers, not their text");
  app.add_flag("--explain", arguments.explains, "Print the plan that runs for each token");
  CLI11_PARSE(app, argc, argv);
  try {
    transcribe(arguments);
    return 0;
  } catch (const std::exception& failure) {
    std::cerr << "whisper: " << failure.what() << '\n';
    return 1;
  }
}
