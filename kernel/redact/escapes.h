// In JSON and in code, the n of \n would join a value to a word, so escapes are read as blanks.
#pragma once

#include <algorithm>
#include <cstring>
#include <span>

namespace tokenloom::redact {

// How long the escape at this backslash is, or 0. It is of white space, or of any character unless
// that is a letter of a mailbox.
template <class Char>
size_t escape_size(std::span<const Char> text, size_t start, bool (*is_word)(char32_t)) {
  const auto at = [&](size_t i) -> char32_t {
    return start + i < text.size() ? text[start + i] : 0;
  };
  if (at(1) != 'u') return at(1) == 'n' || at(1) == 'r' || at(1) == 't' ? 2 : 0;
  size_t end = 2;
  for (; end < 6; ++end) {
    if (at(end) - '0' >= 10 && (at(end) | 32) - 'a' >= 6) return 0;
  }
  if (!is_word(at(end)) && at(end) != '+' && at(end) != '-') return 0;
  while (is_word(at(end)) || at(end) == '.') ++end;
  return at(end) == '@' ? 0 : 6;
}

// Calls blank(i, c) for each place from `first` up to `last` that an escape covers. An escape
// becomes spaces and a line break.
template <class Char, class F>
void blank_escapes(std::span<const Char> text, size_t first, size_t last, bool (*is_word)(char32_t),
                   F blank) {
  for (size_t at = first - std::min<size_t>(first, 5); at < last; ++at) {
    const void* found = std::memchr(&text[at], '\\', (last - at) * sizeof(Char));
    if (!found) return;
    at +=
        (static_cast<const char*>(found) - reinterpret_cast<const char*>(&text[at])) / sizeof(Char);
    const size_t end = at + (text[at] == '\\' ? escape_size(text, at, is_word) : 0);
    for (size_t i = std::max(at, first); i < std::min(end, last); ++i)
      blank(i, i + 1 == end ? '\n' : ' ');
  }
}

}  // namespace tokenloom::redact
