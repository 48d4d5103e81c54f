// The sound files that the Whisper example reads.
#include "../../examples/whisper/audio.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <string>
#include <vector>

#include "support/catch.hpp"
#include "support/onnx_files.hpp"

namespace audio_test {

/// Near the top of what 16 kHz holds.
float tone(std::size_t sample, int rate) {
  return static_cast<float>(
      std::sin(2 * std::numbers::pi * 7000 * static_cast<double>(sample) / rate) / 2);
}

/// With a chunk of text before the samples.
void write(const std::string& path, SF_INFO format, const std::vector<float>& samples) {
  SNDFILE* file = sf_open(path.c_str(), SFM_WRITE, &format);
  REQUIRE(file != nullptr);
  sf_set_string(file, SF_STR_TITLE, "odd");
  sf_write_float(file, samples.data(), std::ssize(samples));
  sf_close(file);
}

SF_INFO format_of(int rate, int channels, int encoding) {
  return {0, rate, channels, encoding, 0, 0};
}

TEST_CASE("any rate, channels and encoding give the same samples") {
  const support::OnnxFolder folder;
  for (const SF_INFO& format : {format_of(16'000, 1, SF_FORMAT_WAV | SF_FORMAT_PCM_16),
                                format_of(44'100, 2, SF_FORMAT_WAVEX | SF_FORMAT_PCM_24),
                                format_of(48'000, 2, SF_FORMAT_WAV | SF_FORMAT_FLOAT)}) {
    std::vector<float> samples;  // A second, with the tone in the last channel alone.
    for (std::size_t i = 0; std::cmp_less(i, format.samplerate); ++i) {
      samples.resize(samples.size() + static_cast<std::size_t>(format.channels));
      samples.back() = tone(i, format.samplerate);
    }
    write(folder / "a.wav", format, samples);
    whisper::AudioFile audio(folder / "a.wav");
    const std::vector<float> window = audio.next_window();
    REQUIRE(window.size() == 480'000);
    float worst = 0;
    for (std::size_t i = 500; i < 15'500; ++i) {
      const float expected = tone(i, 16'000) / static_cast<float>(format.channels);
      worst = std::max({worst, std::abs(window[i] - expected), std::abs(window[i + 16'000])});
    }
    CHECK(worst < 0.005F);
    CHECK(audio.next_window().empty());
  }
}

TEST_CASE("a long file comes in windows, and a bad one is refused with its cause") {
  const support::OnnxFolder folder;
  const SF_INFO format = format_of(1000, 1, SF_FORMAT_WAV | SF_FORMAT_FLOAT);
  const auto windows_in = [&](const std::string& name) -> std::string {
    try {
      int count = 0;
      for (whisper::AudioFile audio(folder / name); !audio.next_window().empty();) ++count;
      return std::to_string(count);
    } catch (const std::runtime_error& failure) {
      return failure.what();
    }
  };
  write(folder / "long.wav", format, std::vector<float>(61'000));
  write(folder / "empty.wav", format, {});
  write(folder / "nan.wav", format, {0, std::numeric_limits<float>::quiet_NaN()});
  folder.write("text.wav", "These are words, and not sound.");
  CHECK(windows_in("long.wav") == "3");
  CHECK(windows_in("empty.wav").ends_with("it holds no sound"));
  CHECK(windows_in("nan.wav").ends_with("not a finite number"));
  CHECK(windows_in("text.wav").ends_with("Format not recognised."));
}

}  // namespace audio_test
