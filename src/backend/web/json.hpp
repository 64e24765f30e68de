#pragma once

#include "base/text.hpp"

#include <nlohmann/json.hpp>

// Go's servers leave out what is empty or zero, so what is missing reads as that.
namespace dlock::web {

using Json = nlohmann::json;

// Null unless the text is JSON.
Json parse(std::string_view text);
std::string dump(const Json& value);

const Json& member(const Json& object, const char* name);
const Json::array_t& items_in(const Json& object, const char* name);
std::string text_in(const Json& object, const char* name);
// Also from a string, as 64 bits are written.
int64_t number_in(const Json& object, const char* name);

} // namespace dlock::web
