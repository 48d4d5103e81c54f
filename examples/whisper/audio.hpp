// Reads a sound file as Whisper wants it: one channel at 16 kHz, 30 seconds at a time.
#pragma once

#include <sndfile.h>
#include <soxr.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <memory>
#include <numeric>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace whisper {

class AudioFile {
 public:
  static constexpr std::size_t rate = 16'000;
  static constexpr std::size_t seconds = 30;

  explicit AudioFile(std::string path)
      : path_(std::move(path)), file_(sf_open(path_.c_str(), SFM_READ, &format_), sf_close) {
    if (!file_) fail(sf_strerror(nullptr));
    if (format_.frames == 0) fail("it holds no sound");
    if (format_.samplerate < 1000 || format_.samplerate > 768'000)
      fail("its sample rate must be from 1 to 768 kHz");
  }

  /// The next 30 seconds, filled up with silence. Empty at the end.
  std::vector<float> next_window() {
    const std::vector<float> mono = read(seconds * static_cast<std::size_t>(format_.samplerate));
    if (mono.empty()) return {};
    std::vector<float> window(seconds * rate);
    const soxr_quality_spec_t quality = soxr_quality_spec(SOXR_HQ, 0);
    if (const soxr_error_t error =
            soxr_oneshot(format_.samplerate, rate, 1, mono.data(), mono.size(), nullptr,
                         window.data(), window.size(), nullptr, nullptr, &quality, nullptr)) {
      fail(error);
    }
    return window;
  }

 private:
  [[noreturn]] void fail(const std::string& cause) const {
    throw std::runtime_error("cannot read " + path_ + ": " + cause);
  }

  /// The mean of the channels.
  std::vector<float> read(std::size_t most) {
    std::vector<float> mono;
    const auto channels = static_cast<std::size_t>(format_.channels);
    std::vector<float> block(4096 * channels);
    while (mono.size() < most) {
      const auto wanted = static_cast<sf_count_t>(std::min<std::size_t>(4096, most - mono.size()));
      sf_count_t frames = sf_readf_float(file_.get(), block.data(), wanted);
      if (frames <= 0) break;
      for (const float* frame = block.data(); frames-- > 0; frame += channels) {
        mono.push_back(std::reduce(frame, frame + channels) / static_cast<float>(channels));
        if (!std::isfinite(mono.back())) fail("a sample is not a finite number");
      }
    }
    if (sf_error(file_.get()) != 0) fail(sf_strerror(file_.get()));
    return mono;
  }

  std::string path_;
  SF_INFO format_{};
  std::unique_ptr<SNDFILE, int (*)(SNDFILE*)> file_;
};

}  // namespace whisper
