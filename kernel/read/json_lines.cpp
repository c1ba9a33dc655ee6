#include "read/json_lines.h"

#include "core/utf8_check.h"

namespace tokenloom {
namespace {

// Sets the last item of each column. `required` has a bit for each field that cannot be absent.
bool read_record(JsonScanner<true>& scanner, std::span<const JsonField> fields, u64 required,
                 JsonRows& rows) {
  u64 seen = 0;
  const auto member = [&](std::string_view key) {
    size_t i = 0;
    while (i < fields.size() && fields[i].key != key) ++i;
    if (i == fields.size()) return scanner.skip_value();
    std::string_view text;
    if (seen >> i & 1 || !(scanner.scalar(text) & fields[i].kinds)) return false;
    seen |= u64{1} << i;
    if (i < rows.columns.size()) rows.columns[i].back() = text;
    return true;
  };
  return scanner.object(member) && !(required & ~seen);
}

}  // namespace

bool read_json_lines(std::string_view block, std::span<const JsonField> fields, JsonRows& rows) {
  if (fields.size() > 64) return false;
  u64 required = 0;
  for (size_t i = 0; i < fields.size(); ++i) required |= u64{!(fields[i].kinds & kJsonAbsent)} << i;
  JsonScanner<true> scanner(block, rows.strings.room(block.size()));
  for (; !scanner.is_done(); ++rows.line_count) {
    if (scanner.line_end()) continue;
    for (auto& column : rows.columns) column.emplace_back();
    if (!read_record(scanner, fields, required, rows) || !scanner.line_end()) return false;
    rows.lines.push_back(rows.line_count);
  }
  // Escapes spell whole characters, so the strings are valid if the block is.
  return is_utf8(reinterpret_cast<const u8*>(block.data()), block.size());
}

}  // namespace tokenloom
