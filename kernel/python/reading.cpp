// Reading's door to Python: JSON strings become UTF-8 without being a str on the way.
#include <charconv>

#include "core/utf8.h"
#include "core/utf8_check.h"
#include "python/bridge.h"

namespace tokenloom {
namespace {

[[noreturn]] void refuse() { throw nb::value_error("not a JSON string of valid Unicode"); }

// Takes the \uXXXX that `rest` starts with.
u32 take_unit(std::string_view& rest) {
  if (rest.size() < 6 || !rest.starts_with("\\u")) refuse();
  u32 unit = 0;
  if (std::from_chars(rest.data() + 2, rest.data() + 6, unit, 16).ptr != rest.data() + 6) refuse();
  rest.remove_prefix(6);
  return unit;
}

// Takes the escape that `rest` starts with, or the pair of them that spells one character.
u32 take_escape(std::string_view& rest) {
  constexpr std::string_view kLetters = "n\"t\\r/bf", kMeanings = "\n\"\t\\\r/\b\f";
  for (size_t i = 0; rest.size() > 1 && i < kLetters.size(); ++i) {
    if (rest[1] != kLetters[i]) continue;
    rest.remove_prefix(2);
    return kMeanings[i];
  }
  const u32 high = take_unit(rest);
  if (!is_surrogate(high)) return high;
  const u32 low = take_unit(rest);
  if (!are_a_pair(high, low)) refuse();
  return code_of_pair(high, low);
}

nb::bytes unquoted(std::string_view value, Buffer<u8>& scratch) {
  if (value.size() < 2 || value.front() != '"') refuse();
  std::string_view rest = value.substr(1, value.size() - 2);
  // No escape is shorter than what it stands for.
  u8* const start = scratch.room(rest.size());
  u8* to = start;
  while (!rest.empty()) {
    if (rest.front() == '\\') {
      to = write_char(to, take_escape(rest));
      continue;
    }
    const size_t plain = std::min(rest.find('\\'), rest.size());
    std::memcpy(to, rest.data(), plain);
    to += plain;
    rest.remove_prefix(plain);
  }
  if (!is_utf8(start, to - start)) refuse();
  return nb::bytes(start, to - start);
}

// Each of `values` is a buffer that a parser has found to hold one JSON value.
nb::list unquote_json(const nb::list& values) {
  nb::list texts;
  Buffer<u8> scratch;
  for (const nb::handle value : values) {
    texts.append(unquoted(ExportedBuffer(value).text(), scratch));
  }
  return texts;
}

}  // namespace

void bind_reading(nb::module_& module) { module.def("unquote_json", &unquote_json); }

}  // namespace tokenloom
