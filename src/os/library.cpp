#include "os/library.hpp"

#include "base/error.hpp"
#include "base/text.hpp"

#include <dlfcn.h>

namespace dlock::os {

Library::Library(const std::string& file, const std::string& package)
    : m_handle(dlopen(file.c_str(), RTLD_LAZY | RTLD_LOCAL)) {
  if (m_handle == nullptr) {
    throw Error(Fault::unsuitable, cat(dlerror(), "; install the package ", package));
  }
}

void* Library::address_of(const char* name) const {
  void* const address = dlsym(m_handle, name);
  if (address == nullptr) {
    throw Error(Fault::unsuitable, cat(dlerror(), "; upgrade that library"));
  }
  return address;
}

} // namespace dlock::os
