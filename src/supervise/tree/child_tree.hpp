#pragma once

#include "supervise/tree/marked_tree.hpp"

#include <unistd.h>

namespace dlock {

// The descendants of this process, which adopts its orphans. The children that it has already, and
// whatever those start, are no part of it.
class ChildTree final : public ProcessTree {
public:
  ChildTree();

  bool adopts_orphans() const override { return true; }
  bool for_each(const os::ProcessVisit& visit) override;

private:
  pid_t session() override;

  pid_t m_local_session = getsid(0);
  std::optional<pid_t> m_session;
  std::set<os::ProcessId> m_earlier;
  std::optional<os::Lineage> m_earlier_mark; // by which to know their orphans, which come to us too
};

} // namespace dlock
