#include "io/datasets/table.hpp"

#include <charconv>

#include "io/error.hpp"
#include "io/text.hpp"

namespace specconv::io {
namespace {

// The first `wanted` from `start` on that is outside quotes, or the line's length.
std::size_t find_unquoted(std::string_view line, char wanted, std::size_t start) {
  bool quoted = false;
  for (; start < line.size() && (quoted || line[start] != wanted); ++start) {
    quoted ^= line[start] == '"';
  }
  return start;
}

char separator_of(std::string_view line, char likeliest) {
  for (const char candidate : {likeliest, ';', ',', '\t', '|'}) {
    if (line.find(candidate) != std::string_view::npos &&
        find_unquoted(line, candidate, 0) < line.size()) {
      return candidate;
    }
  }
  return ' ';
}

std::string_view unquoted(std::string_view cell) {
  cell = trimmed(cell);
  if (cell.size() < 2 || cell.front() != '"' || cell.back() != '"') return cell;
  return trimmed(cell.substr(1, cell.size() - 2));
}

template <class Number>
std::optional<Number> parse(std::string_view text) {
  Number value = 0;
  const auto [end, code] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (code != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

}  // namespace

char split_row(std::string_view line, Cells& cells, char likeliest) {
  const char separator = separator_of(line, likeliest);
  cells.clear();
  for (std::size_t start = 0; start <= line.size();) {
    const std::size_t end = find_unquoted(line, separator, start);
    if (end > start || separator != ' ') cells.push_back(unquoted(line.substr(start, end - start)));
    start = end + 1;
  }
  while (!cells.empty() && cells.back().empty()) cells.pop_back();
  return separator;
}

char commonest_separator(std::string_view line) {
  // Where commas mark decimals, there is one in each cell, and so one more than there are
  // separators.
  const auto weight = [&](char mark) {
    return std::ranges::count(line, mark) * (mark == ',' ? 1 : 2);
  };
  return std::max({';', ',', '\t', '|'}, [&](char a, char b) { return weight(a) < weight(b); });
}

std::string text_of(std::string_view cell) {
  std::string text;
  while (!cell.empty()) {
    const bool is_no_break_space = cell.starts_with("\xC2\xA0");
    text += is_no_break_space ? ' ' : cell.front();
    cell.remove_prefix(is_no_break_space || cell.starts_with("\"\"") ? 2 : 1);
  }
  return std::string(trimmed(text));
}

std::optional<double> number_in(std::string_view cell) {
  if (const std::optional<int> whole = parse<int>(cell)) return *whole;
  std::string text(cell);
  // In 1,000 the comma may group thousands.
  if (const std::size_t comma = text.find(','); comma + 4 != text.size() && comma < text.size()) {
    text[comma] = '.';
  }
  return parse<double>(text);
}

std::optional<std::size_t> find_label_column(const std::vector<std::string>& header,
                                             std::size_t columns, const std::string& choice) {
  const auto headed = [&](std::string_view name) -> std::optional<std::size_t> {
    for (std::size_t i = 0; i < std::min(header.size(), columns); ++i) {
      if (lower_case(header[i]) == name) return i;
    }
    return std::nullopt;
  };
  if (choice.empty()) {
    for (const char* name : {"label", "labels", "class", "target", "category", "digit", "y"}) {
      if (const auto column = headed(name)) return column;
    }
    return std::nullopt;
  }
  if (const auto number = parse<std::size_t>(choice)) {
    if (*number >= 1 && *number <= columns) return *number - 1;
  } else if (const auto column = headed(lower_case(choice))) {
    return column;
  } else if (choice == "first" || choice == "last") {
    return choice == "first" ? 0 : columns - 1;
  }
  throw DataError("it has no column \"{}\"; give --label-column a header, or a number from 1 to {}",
                  choice, columns);
}

}  // namespace specconv::io
