#include "cli/output/table.hpp"

#include "cli/output/print.hpp"
#include "os/host.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <span>

namespace dlock::cli {

namespace {

constexpr std::string_view k_gap = "  ";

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

Table::Layout Table::lay_out(size_t available) const {
  Layout layout{.widths = std::vector<size_t>(m_columns.size())};
  for (size_t i = 0; i < m_columns.size(); ++i) {
    size_t& width = layout.widths[i];
    for (const auto& row : std::span(m_rows).subspan(1)) {
      width = std::max(width, display_width(row[i].text));
    }
    if (width > 0 || m_columns[i].kind != Kind::extra) {
      layout.aligned.push_back(i);
    }
    width = std::max(width, m_columns[i].title.size());
  }
  const auto overflows = [&] {
    size_t total = layout.lead ? k_gap.size() : 0;
    for (const size_t i : layout.aligned) {
      total += layout.widths[i] + k_gap.size();
    }
    return total - k_gap.size() > available;
  };
  const auto gain = [&](size_t i) {
    return m_columns[i].kind == Kind::text || m_columns[i].kind == Kind::extra ? layout.widths[i]
                                                                               : 0;
  };
  const size_t first = layout.aligned.front();
  if (overflows()) {
    std::erase_if(layout.aligned, [this](size_t i) { return m_columns[i].kind == Kind::spare; });
  }
  while (overflows() && std::ranges::any_of(layout.aligned, gain)) {
    const size_t widest = std::ranges::max(layout.aligned, {}, gain);
    std::erase(layout.aligned, widest);
    if (widest == first) {
      layout.lead = widest;
    } else {
      layout.below.push_back(widest);
    }
  }
  std::ranges::sort(layout.below);
  return layout;
}

std::string Table::aligned_line(const std::vector<Cell>& row, const Layout& layout) const {
  std::string line(layout.lead ? k_gap : "");
  for (const size_t i : layout.aligned) {
    const std::string content = row[i].text.empty() ? "-" : row[i].text;
    const std::string padding(layout.widths[i] - display_width(content), ' ');
    const std::string cell = paint(content, row[i].colour);
    const bool is_number = m_columns[i].kind == Kind::number || m_columns[i].kind == Kind::spare;
    const bool is_last = i == layout.aligned.back();
    line += is_number ? padding + cell : is_last ? cell : cell + padding;
    line += is_last ? "\n" : k_gap;
  }
  return line;
}

std::string Table::render() const {
  const size_t available = os::terminal_width(STDOUT_FILENO).value_or(SIZE_MAX);
  const Layout layout = lay_out(available);
  std::string text;
  for (const auto& row : m_rows) {
    text += layout.lead ? paint(row[*layout.lead].text, row[*layout.lead].colour) + "\n" : "";
    text += aligned_line(row, layout);
    for (const size_t i : layout.below) {
      if (&row != m_rows.data() && !row[i].text.empty()) {
        const std::string label = to_lower(cut(m_columns[i].title, " (").before);
        const std::string_view unit = m_columns[i].title.ends_with("(UTC)") ? " UTC" : "";
        text += cat(k_gap, wrap(cat(label, ": ", row[i].text, unit), 2 * k_gap.size(), available),
                    "\n");
      }
    }
  }
  return text;
}

std::string freeze_of(const LockState& state) {
  return state.freeze ? describe(*state.freeze, state.time) : "";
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
