#pragma once

#include "backend/etcd/layout.hpp"

namespace dlock::etcd {

std::vector<Finding> diagnose(Gateway& gateway, const Layout& layout, const Claim& trial,
                              const Deadline& deadline);

} // namespace dlock::etcd
