#include "naming/name_template.hpp"

#include "base/choice.hpp"
#include "os/digest.hpp"

#include <array>

namespace dlock::naming {

namespace {

struct Filter {
  std::string_view name;
  std::string (*apply)(std::string_view);
};

std::string base_name(std::string_view path) {
  while (path.size() > 1 && path.ends_with('/')) {
    path.remove_suffix(1);
  }
  return std::string(path.size() > 1 ? path.substr(path.rfind('/') + 1) : path);
}

std::string short_hash(std::string_view text) {
  return to_hex(os::sha256(text).substr(0, 16));
}

constexpr size_t k_most_placeholders = 64;
constexpr size_t k_most_filters = 8;
constexpr std::array<Filter, 3> k_filters{
    {{"basename", base_name}, {"hash", short_hash}, {"lower", to_lower}}};

// SOURCE[:-DEFAULT][|FILTER]...
std::string expand_placeholder(std::string_view body, const Job& job) {
  const auto [head, filters] = cut(body, "|");
  const auto [source, fallback] = cut(head, ":-");
  Value value = look_up(trim(source), job);
  if (value.text.empty() && fallback) {
    value.text = trim(*fallback);
  } else if (!value.missing.empty()) {
    throw Error(Fault::usage, cat(value.missing, "; supply it, or give a default: <", trim(source),
                                  ":-DEFAULT>"));
  }
  if (filters) {
    const auto names = split(*filters, '|');
    if (names.size() > k_most_filters) {
      throw Error(Fault::usage, cat("it has filters past the limit of ", k_most_filters));
    }
    for (const std::string_view name : names) {
      if (name.contains(":-")) {
        throw Error(Fault::usage, "write the default before the filters, as in <1:-main|lower>");
      }
      value.text = choose(k_filters, name).apply(value.text);
    }
  }
  return value.text;
}

// "#{#order.id}" and "#{args[0]}" come from Java annotations, where they mean an argument.
void refuse_spring_syntax(std::string_view text) {
  const auto [before, after] = cut(text, "#{");
  if (!after) {
    return;
  }
  const auto [expression, rest] = cut(*after, "}");
  const auto path = cut(expression, ".").after;
  throw Error(Fault::usage,
              cat(quote(text), " uses Spring's #{...}; placeholders are written <...>, as in ",
                  quote(cat(before, "<1", path ? cat(".", *path) : "", ">", rest.value_or("")))));
}

} // namespace

std::string expand_text(std::string_view name_template, const Job& job, size_t limit) {
  // Blanks around a template are slips of typing, such as the CR that ends a script's line.
  std::string_view rest = trim(name_template);
  refuse_spring_syntax(rest);
  std::string name;
  size_t placeholders = 0;
  for (Cut parts = cut(rest, "<"); parts.after && name.size() <= limit; parts = cut(rest, "<")) {
    name += parts.before;
    if (parts.after->starts_with('<')) {
      name += '<';
      rest = parts.after->substr(1);
      continue;
    }
    const auto [body, tail] = cut(*parts.after, ">");
    if (!tail) {
      throw Error(Fault::usage,
                  cat(quote(name_template), " has a '<' without '>'; write << for a literal one"));
    }
    if (++placeholders > k_most_placeholders) {
      throw Error(Fault::usage, cat(quote(name_template), " has placeholders past the limit of ",
                                    k_most_placeholders, "; use fewer, as with <@|hash>"));
    }
    try {
      name += expand_placeholder(body, job);
    } catch (const Error& error) {
      throw Error(error.fault(), cat(quote(cat("<", body, ">")), ": ", error.what()));
    }
    rest = *tail;
  }
  return name.append(rest);
}

std::string expand(std::string_view name_template, const Job& job, size_t limit) {
  std::string name = expand_text(name_template, job, limit);
  if (trim(name).empty()) {
    throw Error(Fault::usage, cat(quote(name_template), " gives an empty name; add fixed text"));
  }
  return name;
}

} // namespace dlock::naming
