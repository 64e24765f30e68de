#pragma once

#include "backend/store_options.hpp"

namespace dlock::etcd {

std::unique_ptr<Backend> open(const StoreOptions& options);

} // namespace dlock::etcd
