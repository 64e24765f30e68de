#pragma once

#include "base/text.hpp"
#include "lock/lock_state.hpp"

namespace dlock::cli {

enum class Colour { plain, bold, green, yellow, red };

// Colours text only for a terminal on stdout, and never under NO_COLOR.
std::string paint(const std::string& text, Colour colour);

// Aligned columns for stdout. Cells are made harmless, and shortened only to fit a terminal.
class Table {
public:
  enum class Kind {
    text,   // may be shortened
    word,   // never shortened
    number, // nor this, and aligned to the right
  };

  struct Column {
    std::string title;
    Kind kind = Kind::text;
  };

  struct Cell {
    Cell(const std::string& content, Colour tint = Colour::plain)
        : text(content.empty() ? "-" : printable(content)), colour(tint) {}

    std::string text;
    Colour colour;
  };

  explicit Table(std::vector<Column> columns);

  void add(std::vector<Cell> row) { m_rows.push_back(std::move(row)); }
  std::string render() const;

private:
  std::vector<size_t> widths() const;

  std::vector<Column> m_columns;
  std::vector<std::vector<Cell>> m_rows;
};

// The cells that several tables share. Empty for what is unknown.
std::string age_of(const Party& party, StoreTime time);
std::string lease_of(const Party& party);
std::string minute_of(std::optional<StoreTime> tick);

} // namespace dlock::cli
