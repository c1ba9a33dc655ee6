// Picks fields out of lines that each hold a JSON object, in one pass and without Python.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/memory.h"
#include "read/json_scanner.h"

namespace tokenloom {

struct JsonField {
  std::string key;
  // The sum of the kinds that it may have.
  u32 kinds;
};

struct JsonRows {
  // For each of the first few fields: its strings' UTF-8 and its integers' digits, or else nothing.
  std::vector<std::vector<std::string_view>> columns;
  // Each row's line, from 0. A blank line makes no row.
  std::vector<size_t> lines;
  size_t line_count = 0;
  // What the strings point into.
  Buffer<u8> strings;
};

// Fills as many columns as `rows` has. False if it declines any line.
bool read_json_lines(std::string_view block, std::span<const JsonField> fields, JsonRows& rows);

}  // namespace tokenloom
