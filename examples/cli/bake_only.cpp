// `stepgraph-bake MODEL.tflite HEADER keep|overwrite` is `stepgraph bake --json` for
// `./dev firmware`, which so need not build the backends.
#include <exception>
#include <string_view>

#include "console.hpp"
#include "settings.hpp"

int main(int argc, char** argv) {
  int status = cli::exit_failed;
  try {
    if (argc != 4) cli::bad_input("usage: stepgraph-bake MODEL.tflite HEADER keep|overwrite");
    cli::Settings settings;
    settings.file = argv[1];
    settings.output = argv[2];
    settings.overwrite_input = std::string_view(argv[3]) == "overwrite";
    settings.json = true;
    status = cli::bake_command(settings);
  } catch (const cli::Failure& failure) {
    cli::note(failure.what());
    status = failure.status;
  } catch (const std::exception& failure) {
    cli::note(failure.what());
  }
  cli::progress({});
  return status;
}
