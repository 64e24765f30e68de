#include "backend/registry.hpp"

#include "backend/local/backend.hpp"
#include "backend/postgres/backend.hpp"
#include "backend/redis/backend.hpp"
#include "backend/redis/client/settings.hpp"
#include "backend/zookeeper/backend.hpp"
#include "net/url.hpp"

namespace dlock {

const std::vector<Store>& stores() {
  static const std::vector<Store> table{
      {"redis", redis::schemes(), redis::open, redis::uses_tls},
      {"local", {"local"}, local::open},
      {"postgres",
       {"postgres", "postgresql"},
       DLOCK_OPEN_POSTGRES,
       [](std::string_view /*url*/) { return true; },
       "libpq-dev"},
      {"zookeeper", {"zk"}, DLOCK_OPEN_ZOOKEEPER, nullptr, "libzookeeper-mt-dev"},
  };
  return table;
}

bool takes_tls(std::string_view url) {
  return std::ranges::any_of(stores(), [url, scheme = scheme_of(url)](const Store& store) {
    return std::ranges::count(store.schemes, scheme) > 0 && store.takes_tls != nullptr &&
           store.takes_tls(url);
  });
}

std::unique_ptr<Backend> open_backend(const StoreOptions& options) {
  const std::string wanted = scheme_of(options.url);
  Strings known;
  for (const Store& store : stores()) {
    for (const std::string_view scheme : store.schemes) {
      if (scheme == wanted && store.open == nullptr) {
        throw Error(Fault::unsuitable,
                    cat("this dlock was built without ", store.name, "; install the package ",
                        store.build_needs, " and build it again"));
      }
      if (scheme == wanted) {
        return store.open(options);
      }
    }
    known.push_back(cat(store.schemes.front(), ":"));
  }
  throw bad_url(cat("its scheme ", quote(wanted), " is not one of ", join(known, ", "),
                    " and their kin; see dlock-stores(7)"));
}

} // namespace dlock
