#include "fuzz/targets.hpp"

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>

namespace {

const dlock::fuzz::Target* g_target = nullptr;

} // namespace

// DLOCK_FUZZ_TARGET names the target, whose seeds go into the working folder. Without it, the
// names are listed.
extern "C" int LLVMFuzzerInitialize(int* /*argc*/,
                                    char*** /*argv*/) { // NOLINT(*-identifier-naming)
  const char* const name = std::getenv("DLOCK_FUZZ_TARGET");
  for (const auto& target : dlock::fuzz::targets()) {
    if (name == nullptr) {
      std::puts(std::string(target.name).c_str());
    } else if (target.name == name) {
      g_target = &target;
    }
  }
  if (g_target == nullptr) {
    std::exit(name == nullptr ? 0 : 2);
  }
  for (size_t i = 0; i < g_target->seeds.size(); ++i) {
    std::ofstream("seed-" + std::to_string(i)) << g_target->seeds[i];
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data,
                                      size_t size) { // NOLINT(*-identifier-naming)
  g_target->check({reinterpret_cast<const char*>(data), size});
  return 0;
}
