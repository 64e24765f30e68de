#include "backend/queue/storage.hpp"

#include <random>

namespace dlock::queue {

size_t Storage::sweep_among(const Strings& keys, const Judge& is_obsolete,
                            const Deadline& deadline) {
  Strings sample;
  std::ranges::sample(keys, std::back_inserter(sample), k_sweep_size,
                      std::minstd_rand(std::random_device()()));
  size_t removed = 0;
  for (const std::string& key : sample) {
    if (const Snapshot snapshot = read(key, Detail::admission, deadline);
        is_obsolete(key, snapshot)) {
      removed += commit(key, snapshot, {.record = ""}, deadline) ? 1U : 0U;
    }
    if (deadline.passed()) {
      break;
    }
  }
  return removed;
}

} // namespace dlock::queue
