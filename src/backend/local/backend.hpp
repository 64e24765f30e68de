#pragma once

#include "backend/store_options.hpp"
#include "lock/backend.hpp"

namespace dlock::local {

std::unique_ptr<Backend> open(const StoreOptions& options);

} // namespace dlock::local
