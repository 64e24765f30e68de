#include "backend/web/json.hpp"

namespace dlock::web {

Json parse(std::string_view text) {
  Json value = Json::parse(text, nullptr, false);
  return value.is_discarded() ? Json() : std::move(value);
}

std::string dump(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

const Json& member(const Json& object, const char* name) {
  static const Json nothing;
  const auto found = object.find(name);
  return found != object.end() ? *found : nothing;
}

const Json::array_t& items_in(const Json& object, const char* name) {
  static const Json::array_t none;
  const Json& value = member(object, name);
  return value.is_array() ? value.get_ref<const Json::array_t&>() : none;
}

std::string text_in(const Json& object, const char* name) {
  const Json& value = member(object, name);
  return value.is_string() ? value.get<std::string>() : "";
}

int64_t number_in(const Json& object, const char* name) {
  const Json& value = member(object, name);
  return value.is_number_integer() ? value.get<int64_t>()
                                   : to_integer(text_in(object, name)).value_or(0);
}

} // namespace dlock::web
