#include "naming/json_path.hpp"

#include "base/error.hpp"
#include "base/text.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

namespace dlock::naming {

namespace {

using Json = nlohmann::json;

constexpr int k_deepest = 64;

bool is_deeper_than(const Json& value, int levels) {
  return value.is_structured() &&
         (levels == 0 || std::any_of(value.begin(), value.end(), [levels](const Json& item) {
            return is_deeper_than(item, levels - 1);
          }));
}

Json parse(std::string_view document) {
  try {
    // Checked afterwards: the parser does not recurse, and with a callback it takes quadratic time.
    Json root = Json::parse(document);
    if (is_deeper_than(root, k_deepest)) {
      throw Error(Fault::usage, cat("the JSON is nested past the limit of ", k_deepest, " levels"));
    }
    return root;
  } catch (const Json::parse_error& error) {
    // The library's text quotes the input, which may hold secrets.
    throw Error(Fault::usage, cat("the value is not JSON (see byte ", error.byte,
                                  "); check its quoting, or drop the path"));
  } catch (const Json::out_of_range&) {
    throw Error(Fault::usage, "the JSON holds a number that is too large; make it a string");
  }
}

} // namespace

struct JsonDocuments::Parsed {
  Json root;
};

std::string JsonDocuments::value_at(std::string_view document,
                                    const std::vector<std::string_view>& path) {
  auto known = m_parsed.find(document);
  if (known == m_parsed.end()) {
    known = m_parsed.emplace(document, std::make_shared<Parsed>(Parsed{parse(document)})).first;
  }
  const Json* value = &known->second->root;
  for (const std::string_view step : path) {
    const auto index = static_cast<size_t>(to_integer(step).value_or(-1));
    if (value->is_array() && index < value->size()) {
      value = &(*value)[index];
    } else if (const auto member = value->find(std::string(step)); member != value->end()) {
      value = &*member;
    } else {
      return "";
    }
  }
  // Rounding would give two different numbers the same name.
  if (value->is_number_float() && std::fabs(value->get<double>()) >= 0x1p53) {
    throw Error(Fault::usage, "that number is too large to be read exactly; make it a string");
  }
  if (value->is_null()) {
    return "";
  }
  return value->is_string() ? value->get<std::string>() : value->dump();
}

} // namespace dlock::naming
