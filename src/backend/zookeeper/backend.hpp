#pragma once

#include "backend/store_options.hpp"
#include "lock/backend.hpp"

namespace dlock::zookeeper {

std::unique_ptr<Backend> open(const StoreOptions& options);

} // namespace dlock::zookeeper
