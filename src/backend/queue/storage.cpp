#include "backend/queue/storage.hpp"

#include <random>
#include <set>

namespace dlock::queue {

void Storage::survey_each(Strings keys, const ListQuery& query, Duration patience,
                          const Visitor& visit) {
  std::erase_if(keys, std::not_fn(query.wanted));
  for (const std::string& key : std::set(keys.begin(), keys.end())) {
    visit(key, read(key, Detail::display, {now() + patience}));
  }
}

void Storage::sweep_among(const Strings& keys, const Judge& is_obsolete, const Deadline& deadline) {
  Strings sample;
  std::ranges::sample(keys, std::back_inserter(sample), k_sweep_size,
                      std::minstd_rand(std::random_device()()));
  for (const std::string& key : sample) {
    if (const Snapshot snapshot = read(key, Detail::admission, deadline);
        is_obsolete(key, snapshot)) {
      commit(key, snapshot, {.record = ""}, deadline);
    }
    if (deadline.passed()) {
      break;
    }
  }
}

} // namespace dlock::queue
