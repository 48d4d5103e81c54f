// The plain files that the program reads and writes.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace cli {

/// Refuses a file of more than `limit` bytes by its size, and a pipe once it has given that many.
std::string read_file(const std::string& path, std::size_t limit);
/// After a failure, the file is as it was.
void write_file(const std::string& path, std::string_view content);

/// By any name or link.
bool is_same_file(const std::string& a, const std::string& b);
/// Throws if one of `outputs` is one of `inputs`, or is named twice. An empty path is none.
void refuse_overwriting(const std::vector<std::string>& outputs,
                        const std::vector<std::string>& inputs);

}  // namespace cli
