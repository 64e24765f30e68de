#include "cli/output/table.hpp"

#include "os/host.hpp"

#include <unistd.h>

#include <array>
#include <numeric>

namespace dlock::cli {

namespace {

constexpr std::string_view k_gap = "  ";
constexpr size_t k_narrowest = 6;

} // namespace

std::string paint(const std::string& text, Colour colour) {
  static const bool enabled = os::terminal_width(STDOUT_FILENO) &&
                              os::environment_variable("NO_COLOR").value_or("").empty() &&
                              os::environment_variable("TERM") != "dumb";
  constexpr std::array k_codes{"0", "1", "32", "33", "31"};
  return enabled && colour != Colour::plain
             ? cat("\033[", k_codes.at(static_cast<size_t>(colour)), "m", text, "\033[0m")
             : text;
}

Table::Table(std::vector<Column> columns) : m_columns(std::move(columns)), m_rows(1) {
  for (const Column& column : m_columns) {
    m_rows.front().emplace_back(column.title, Colour::bold);
  }
}

std::vector<size_t> Table::widths() const {
  std::vector<size_t> widths(m_columns.size());
  for (const auto& row : m_rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      widths[i] = std::max(widths[i], display_width(row[i].text));
    }
  }
  const size_t available = os::terminal_width(STDOUT_FILENO).value_or(SIZE_MAX);
  size_t total = std::accumulate(widths.begin(), widths.end(), k_gap.size() * (widths.size() - 1));
  for (; total > available; --total) {
    size_t* widest = nullptr;
    for (size_t i = 0; i < widths.size(); ++i) {
      if (m_columns[i].kind == Kind::text &&
          widths[i] >= (widest != nullptr ? *widest : k_narrowest + 1)) {
        widest = &widths[i];
      }
    }
    if (widest == nullptr) {
      break;
    }
    --*widest;
  }
  return widths;
}

std::string Table::render() const {
  const std::vector<size_t> column_widths = widths();
  std::string text;
  for (const auto& row : m_rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string content = fit(row[i].text, column_widths[i]);
      const std::string padding(column_widths[i] - display_width(content), ' ');
      const std::string cell = paint(content, row[i].colour);
      const bool is_last = i + 1 == row.size();
      text += m_columns[i].kind == Kind::number ? padding + cell : is_last ? cell : cell + padding;
      text += is_last ? "\n" : k_gap;
    }
  }
  return text;
}

std::string age_of(const Party& party, StoreTime time) {
  return party.since ? rounded_duration(time - *party.since) : "";
}

std::string minute_of(std::optional<StoreTime> tick) {
  return tick ? os::format_utc(*tick, "%Y-%m-%d %H:%M") : "";
}

std::string lease_of(const Party& party) {
  return party.lease_left ? rounded_duration(*party.lease_left) : "";
}

} // namespace dlock::cli
