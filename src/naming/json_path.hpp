#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace dlock::naming {

// Parses each document once, however many placeholders look into it.
class JsonDocuments {
public:
  // The value at a path of member names and array indexes: a string as it is, anything else as
  // compact JSON with sorted members, and empty text for null or nothing. Throws a usage Error.
  std::string value_at(std::string_view document, const std::vector<std::string_view>& path);

private:
  struct Parsed;

  std::map<std::string, std::shared_ptr<const Parsed>, std::less<>> m_parsed;
};

} // namespace dlock::naming
