#pragma once

#include <string>

namespace dlock::os {

#ifdef DLOCK_SELF_CONTAINED
constexpr bool k_is_self_contained = true;
#define DLOCK_LINKED(NAME) &::NAME
#else
constexpr bool k_is_self_contained = false;
#define DLOCK_LINKED(NAME) nullptr
#endif

// A library that only some runs need. A self-contained build has it linked in. Any other loads it
// on first use, and never unloads it.
class Library {
public:
  // Throws an Error that names `package` if the library is not installed.
  Library(const std::string& file, const std::string& package);

  template <typename Symbol>
  Symbol* find(const char* name, Symbol* linked) const {
    return k_is_self_contained ? linked : reinterpret_cast<Symbol*>(address_of(name));
  }

private:
  void* address_of(const char* name) const;

  void* m_handle;
};

// Keeps the OpenSSL of a self-contained build from the host's configuration, which may ask for
// modules. Call it before any TLS.
void confine_openssl();

} // namespace dlock::os

// Declares a member that points to the function or constant NAME, in a struct with a Library
// `library`.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define DLOCK_IMPORT(NAME)                                                                         \
  decltype(&::NAME) NAME = library.find<decltype(::NAME)>(#NAME, DLOCK_LINKED(NAME))
// NOLINTEND(bugprone-macro-parentheses)
