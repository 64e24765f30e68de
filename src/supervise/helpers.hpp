#pragma once

#include "os/process.hpp"

// dlock's helper processes. Whoever kills dlock by name misses them, and they clean up.
namespace dlock {

constexpr std::string_view k_guardian_title = "lock-guardian";
constexpr std::string_view k_deputy_title = "lock-deputy";
constexpr std::string_view k_witness_title = "lock-witness";
constexpr std::string_view k_release_title = "lock-release";

// What a process in a job's tree is, if it is one of this dlock's or of a nested one's.
enum class Helper {
  none,
  witness, // it dies with its front
  keeper,  // a guardian or a deputy, which releases and ends once its job is gone
  release,
};

Helper helper_kind(const os::Process& process);

} // namespace dlock
