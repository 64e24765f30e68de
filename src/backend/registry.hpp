#pragma once

#include "backend/store_options.hpp"
#include "lock/backend.hpp"

namespace dlock {

struct Store {
  std::string_view name;
  std::vector<std::string_view> schemes;
  // Checks the options and contacts nothing. Null if this build lacks the store.
  std::unique_ptr<Backend> (*open)(const StoreOptions&);
  std::vector<std::string_view> options{}; // of those that only some stores heed, TLS aside
  bool (*takes_tls)(std::string_view url) = nullptr;
  std::string_view build_needs{};
};

const std::vector<Store>& stores();

// Null if no store takes it.
const Store* store_of(std::string_view url);

bool takes_tls(std::string_view url);

// Throws a usage Error for a URL that no store takes.
std::unique_ptr<Backend> open_backend(const StoreOptions& options);

} // namespace dlock
