#include "os/library.hpp"

#include "base/error.hpp"
#include "base/text.hpp"
#include "os/name_service.hpp"

#include <dlfcn.h>
#include <openssl/crypto.h>

namespace dlock::os {

Library::Library(const std::string& file, const std::string& package)
    : m_handle(k_is_self_contained ? nullptr : dlopen(file.c_str(), RTLD_LAZY | RTLD_LOCAL)) {
  if (!k_is_self_contained && m_handle == nullptr) {
    throw Error(Fault::unsuitable, cat(dlerror(), "; install the package ", package));
  }
  confine_name_service(); // it may look up names by itself
}

void* Library::address_of(const char* name) const {
  void* const address = dlsym(m_handle, name);
  if (address == nullptr) {
    throw Error(Fault::unsuitable, cat(dlerror(), "; upgrade that library"));
  }
  return address;
}

void confine_openssl() {
  if constexpr (k_is_self_contained) {
    OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG, nullptr);
  }
}

} // namespace dlock::os

#ifdef DLOCK_SELF_CONTAINED
// The linker sends the libraries' calls here. An OpenSSL engine of the host's would crash us.
extern "C" void* __wrap_dlopen(const char* /*file*/, int /*mode*/) {
  return nullptr;
}
#endif
