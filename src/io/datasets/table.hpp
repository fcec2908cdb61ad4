// Rows and cells of text tables, as spreadsheets, pandas and NumPy save them.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/file.hpp"

namespace specconv::io {

using Cells = std::vector<std::string_view>;

// Without blanks, quotes, or the empty cells that spreadsheets leave at the end. Returns the
// separator, which is `likeliest` if the line has that.
char split_row(std::string_view line, Cells& cells, char likeliest = ';');

// The separator that parts a long row into the most cells. A label may hold any of the others.
char commonest_separator(std::string_view line);

// With each doubled quote made single, and no-break spaces made plain.
std::string text_of(std::string_view cell);

// Takes 7, and 7.0 and 7e+00 as NumPy writes them, and 7,0 where commas do not separate.
std::optional<double> number_in(std::string_view cell);

// The column that `choice` names: by its header, by its number from 1, or as "first" or "last".
// With no choice, it is the one whose header has a usual name for labels, if there is one.
std::optional<std::size_t> find_label_column(const std::vector<std::string>& header,
                                             std::size_t columns, const std::string& choice);

}  // namespace specconv::io
