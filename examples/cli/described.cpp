// The two kinds of JSON file: a described device, and a placement problem.
#include "devices.hpp"
#include "files.hpp"
#include "problem_reader.hpp"

namespace cli {
namespace {

template <class Parse>
auto parse_file(const std::string& path, std::size_t limit, const Parse& parse) {
  const std::string content = read_file(path, limit);
  try {
    return parse(content);
  } catch (const Failure& failure) {
    throw Failure(failure.status, path + ": " + failure.what());
  }
}

}  // namespace

Device described_device(const std::string& path) { return parse_file(path, 1 << 20, parse_device); }

Problem read_problem(const std::string& path) { return parse_file(path, 256 << 20, parse_problem); }

}  // namespace cli
