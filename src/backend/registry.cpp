#include "backend/registry.hpp"

#include "backend/common/url.hpp"
#include "backend/redis/backend.hpp"

namespace dlock {

const std::vector<Store>& stores() {
  static const std::vector<Store> table{
      {"redis", {"redis", "rediss", "unix", "redis+sentinel", "rediss+sentinel", ""}, redis::open},
  };
  return table;
}

std::unique_ptr<Backend> open_backend(const StoreOptions& options) {
  const std::string wanted = scheme_of(options.url);
  Strings known;
  for (const Store& store : stores()) {
    for (const std::string_view scheme : store.schemes) {
      if (scheme == wanted) {
        return store.open(options);
      }
      if (!scheme.empty()) {
        known.push_back(cat(scheme, ":"));
      }
    }
  }
  throw bad_url(cat("its scheme ", quote(wanted), " is not one of ", join(known, ", ")));
}

} // namespace dlock
