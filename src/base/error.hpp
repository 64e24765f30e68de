#pragma once

#include <stdexcept>
#include <string>

namespace dlock {

enum class Fault {
  usage,       // wrong option or configuration
  unavailable, // the store is down, or refuses to work for now
  transient,   // no answer, or "try again": the request may have been applied
  unsuitable,  // the store cannot serve this lock, however long we wait
  denied,      // authentication, permission or certificate
  internal,
  not_ready, // the store is there, but is loading or has no room for another client
};

// The one exception for failures. Its text is one line: the cause, then the cure.
class Error : public std::runtime_error {
public:
  Error(Fault fault, const std::string& message) : std::runtime_error(message), m_fault(fault) {}

  Fault fault() const { return m_fault; }
  bool is_outage() const { return m_fault == Fault::unavailable || passes_soon(); }
  bool passes_soon() const { return m_fault == Fault::transient || m_fault == Fault::not_ready; }

private:
  Fault m_fault;
};

// An Error that reads "WHAT: <the text of errno>".
Error system_error(const std::string& what, Fault fault = Fault::internal);

std::string errno_text(int code);

} // namespace dlock
