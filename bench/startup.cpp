// ONNX Runtime alone creating its environment and its session: the peer that startup.py times.
// Needs: cli11 onnxruntime

#include <onnxruntime/core/session/onnxruntime_cxx_api.h>

#include <CLI/CLI.hpp>
#include <chrono>
#include <exception>
#include <iostream>
#include <string>

int main(int argc, char** argv) {
  std::string model;
  int threads = 2;
  CLI::App app("Times ONNX Runtime's start-up. `./dev bench startup` runs the comparison.");
  app.add_option("model", model)->required();
  app.add_option("--threads", threads);
  CLI11_PARSE(app, argc, argv);
  try {
    const auto start = std::chrono::steady_clock::now();
    const Ort::Env environment(ORT_LOGGING_LEVEL_ERROR);
    Ort::SessionOptions options;
    options.SetIntraOpNumThreads(threads);
    const Ort::Session session(environment, model.c_str(), options);
    const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
    std::cout << "{\"session_ms\": " << time.count() << "}\n";
  } catch (const std::exception& failure) {
    std::cerr << failure.what() << '\n';
    return 1;
  }
}
