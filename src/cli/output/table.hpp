#pragma once

#include "base/text.hpp"
#include "lock/lock_state.hpp"

namespace dlock::cli {

enum class Colour { plain, bold, green, yellow, red };

// Colours text only for a terminal on stdout, and never under NO_COLOR.
std::string paint(const std::string& text, Colour colour);

// Aligned columns for stdout. Cells are made harmless, and never cut: what does not fit a terminal
// moves to a line of its own.
class Table {
public:
  enum class Kind {
    text,   // may move
    extra,  // the same, and left out if it is empty throughout
    word,   // stays
    number, // the same, aligned to the right
    spare,  // a number that is left out before anything moves
  };

  struct Column {
    std::string title;
    Kind kind = Kind::text;
  };

  struct Cell {
    Cell(const std::string& content, Colour tint = Colour::plain)
        : text(printable(content)), colour(tint) {}

    std::string text;
    Colour colour;
  };

  explicit Table(std::vector<Column> columns);

  void add(std::vector<Cell> row) { m_rows.push_back(std::move(row)); }
  std::string render() const;

private:
  struct Layout {
    std::optional<size_t> lead; // the first column, if it stands above the others
    std::vector<size_t> aligned;
    std::vector<size_t> below;
    std::vector<size_t> widths; // of every column
  };

  Layout lay_out(size_t available) const;
  std::string aligned_line(const std::vector<Cell>& row, const Layout& layout) const;

  std::vector<Column> m_columns;
  std::vector<std::vector<Cell>> m_rows;
};

// The cells that several tables share. Empty for what is unknown.
std::string age_of(const Party& party, StoreTime time);
std::string freeze_of(const LockState& state);
std::string lease_of(const Party& party);
std::string minute_of(std::optional<StoreTime> tick);

} // namespace dlock::cli
