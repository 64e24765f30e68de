#pragma once

#include <string>

namespace dlock::os {

// A shared library that is loaded only by the runs that need it, and never unloaded.
class Library {
public:
  // Throws an Error that names `package` if the library is not installed.
  Library(const std::string& file, const std::string& package);

  template <typename Symbol>
  Symbol* find(const char* name) const {
    return reinterpret_cast<Symbol*>(address_of(name));
  }

private:
  void* address_of(const char* name) const;

  void* m_handle;
};

} // namespace dlock::os

// Declares a member that points to the function or constant NAME, in a struct with a Library
// `library`. NOLINTNEXTLINE(bugprone-macro-parentheses)
#define DLOCK_IMPORT(NAME) decltype(&::NAME) NAME = library.find<decltype(::NAME)>(#NAME)
