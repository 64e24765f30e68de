#include "backend/registry.hpp"

#include "backend/etcd/backend.hpp"
#include "backend/kubernetes/backend.hpp"
#include "backend/local/backend.hpp"
#include "backend/postgres/backend.hpp"
#include "backend/redis/backend.hpp"
#include "backend/redis/client/settings.hpp"
#include "backend/zookeeper/backend.hpp"
#include "net/url.hpp"

namespace dlock {

const std::vector<Store>& stores() {
  static const std::vector<Store> table{
      {"redis",
       redis::schemes(),
       redis::open,
       {"password-file", "sentinel-user", "sentinel-password-file", "replicas", "allow-eviction"},
       redis::uses_tls},
      {"local", {"local"}, local::open},
      {"postgres",
       {"postgres", "postgresql"},
       DLOCK_OPEN_POSTGRES,
       {"password-file"},
       [](std::string_view /*url*/) { return true; },
       "libpq-dev"},
      {"zookeeper",
       {"zk"},
       DLOCK_OPEN_ZOOKEEPER,
       {"password-file"},
       nullptr,
       "libzookeeper-mt-dev"},
      {"etcd",
       {"etcd", "etcds"},
       etcd::open,
       {"password-file"},
       [](std::string_view url) { return scheme_of(url) == "etcds"; }},
      {"kubernetes",
       {"k8s", "k8s+http"},
       kubernetes::open,
       {"password-file"},
       [](std::string_view url) { return scheme_of(url) == "k8s"; }},
  };
  return table;
}

const Store* store_of(std::string_view url) {
  const auto store = std::ranges::find_if(stores(), [scheme = scheme_of(url)](const Store& row) {
    return std::ranges::contains(row.schemes, scheme);
  });
  return store != stores().end() ? &*store : nullptr;
}

bool takes_tls(std::string_view url) {
  const Store* const store = store_of(url);
  return store != nullptr && store->takes_tls != nullptr && store->takes_tls(url);
}

std::unique_ptr<Backend> open_backend(const StoreOptions& options) {
  const Store* const store = store_of(options.url);
  if (store == nullptr) {
    Strings known;
    for (const Store& row : stores()) {
      known.push_back(cat(row.schemes.front(), ":"));
    }
    throw bad_url(cat("its scheme ", quote(scheme_of(options.url)), " is not one of ",
                      join(known, ", "), " and their kin; see dlock-stores(7)"));
  }
  if (store->open == nullptr) {
    throw Error(Fault::unsuitable,
                cat("this dlock was built without ", store->name, "; install the package ",
                    store->build_needs, " and build it again"));
  }
  return store->open(options);
}

} // namespace dlock
