// Which processor this process runs on, as far as compiled code and timings depend on it.
#pragma once

#include <sys/auxv.h>
#include <sys/utsname.h>

#if defined(__x86_64__) || defined(__i386__)
#include <cpuid.h>
#endif

#include <fstream>
#include <string>
#include <string_view>

#include "stepgraph/core/text.hpp"
#include "stepgraph/host/cores.hpp"

namespace stepgraph::detail {

/// As the process itself sees them. An emulator may offer fewer than the system lists.
inline Text instruction_sets() {
  Text sets = concat(::getauxval(AT_HWCAP), " ", ::getauxval(AT_HWCAP2));
#if defined(__x86_64__) || defined(__i386__)
  for (const unsigned leaf : {1U, 7U}) {
    unsigned model = 0;
    unsigned ebx = 0;
    unsigned ecx = 0;
    unsigned edx = 0;
    __get_cpuid_count(leaf, 0, &model, &ebx, &ecx, &edx);
    if (leaf == 1) ebx = 0;  // It says which core is asking.
    sets.append(concat(" ", model, " ", ebx, " ", ecx, " ", edx));
  }
#endif
  return sets;
}

/// The first processor's model and features, and how many processors this process may use.
inline Text describe_processor() {
  ::utsname system{};
  ::uname(&system);
  Text text =
      concat(usable_cores(), " ", std::string_view(system.machine), " ", instruction_sets());
  std::ifstream processors("/proc/cpuinfo");
  for (std::string line; std::getline(processors, line) && !line.empty();) {
    for (const std::string_view field :
         {"vendor_id", "model", "cache size", "flags", "Features", "CPU ", "isa"}) {
      if (line.starts_with(field) && line.find("MHz") == std::string::npos) text.append(line);
    }
  }
  return text;
}

}  // namespace stepgraph::detail
