// One pass over a text for the few places that may hold personal data or a secret.
// Python judges each place, so a clue too many costs only time.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace tokenloom::redact {

// In the order of Clue in corpus/redaction/scanning.py.
enum class Clue { kAt, kDigits, kDots, kColons, kCode, kPrefix, kAssignment };

struct Place {
  size_t start, end;
  Clue clue;
};

struct Rules {
  static constexpr size_t kTrigrams = 1 << 15;
  static size_t roll(size_t trigram, char32_t c) { return (trigram << 5 | (c & 31)) % kTrigrams; }

  // What each character below U+10000 is read as: a full-width digit as a digit, and so on.
  std::vector<uint16_t> plain;
  // How secrets start, three characters or more.
  std::vector<std::u32string> prefixes;
  // How the names of secrets end, with ASCII letters in lower case.
  std::vector<std::u32string> names;
  std::array<bool, kTrigrams> starts_prefix{};
};

template <class Char>
class Scan {
 public:
  Scan(const Rules& rules, const Char* text, size_t size, std::vector<Place>& places)
      : rules_(rules), text_(text), size_(size), places_(places) {}

  void run() {
    size_t trigram = 0;
    for (size_t i = 0; i < size_; ++i) {
      const char32_t c = at(i);
      trigram = Rules::roll(trigram, c);
      if (rules_.starts_prefix[trigram]) [[unlikely]]
        prefix(i - 2);
      if (c < '0' || c > '@') [[likely]]
        continue;
      if (is_digit(c)) {
        if (i >= digits_end_) digits(i);
        if (i >= code_end_) code(i);
      } else if (c == '@') {
        at_sign(i);
      } else if (c == ':' || c == '=') {
        assignment(i);
        if (c == ':' && i >= colons_end_) colons(i);
      }
    }
  }

 private:
  static bool is_digit(char32_t c) { return c - '0' < 10; }
  static bool is_upper(char32_t c) { return c - 'A' < 26; }
  static bool is_letter(char32_t c) { return (c | 32) - 'a' < 26; }
  static bool is_alnum(char32_t c) { return is_digit(c) || is_letter(c); }
  static bool is_hex(char32_t c) { return is_digit(c) || (c | 32) - 'a' < 6; }
  static bool is_among(char32_t c, std::u32string_view set) {
    return set.find(c) != std::u32string_view::npos;
  }

  // A place before the start wraps around, so both ends read as a line break.
  char32_t at(size_t i) const {
    if (i >= size_) return '\n';
    const char32_t c = text_[i];
    return c < 0x10000 ? rules_.plain[c] : c;
  }

  void add(size_t start, size_t end, Clue clue) { places_.push_back({start, end, clue}); }

  void at_sign(size_t i) {
    if (at(i - 1) <= ' ' || at(i - 1) == '@') return;
    if (!is_alnum(at(i + 1)) && at(i + 1) < 0x80 && at(i + 1) != '[') return;
    add(i, i + 1, Clue::kAt);
  }

  // Groups of digits with up to three separators between them.
  void digits(size_t start) {
    size_t end = start, count = 0, groups = 0, dots = 0, longest = 0, first = 0;
    for (size_t next = start; is_digit(at(next)); ++groups) {
      dots += next == end + 1 && at(end) == '.';
      for (end = next; is_digit(at(end));) ++end;
      count += end - next;
      longest = std::max(longest, end - next);
      if (!groups) first = count;
      for (next = end; next < end + 3 && is_among(at(next), U" -./()");) ++next;
    }
    digits_end_ = end;
    if (dots >= 3) add(start, end, Clue::kDots);
    // The end of a name or of a hash. One letter may belong to an identity number.
    if (is_letter(at(start - 1)) && is_alnum(at(start - 2))) count -= first;
    if (groups == 1 && is_letter(at(end)) && is_alnum(at(end + 1))) return;
    const bool decimal = groups == 2 && dots == 1 && at(start - 1) != '+';
    if (count >= 7 && longest > 1 && !decimal) add(start, end, Clue::kDigits);
  }

  // A word of letters and then digits, as IBANs and some identity numbers are.
  void code(size_t digit) {
    size_t start = digit, end = digit;
    while (is_letter(at(start - 1))) --start;
    while (is_alnum(at(end))) ++end;
    code_end_ = end;
    const size_t letters = digit - start, size = end - start;
    if (!is_digit(at(digit + 1))) return;
    const bool grouped = size == 4 && is_among(at(end), U" -") && is_alnum(at(end + 1));
    const bool iban = letters == 2 && (grouped || (size >= 15 && size <= 34));
    const bool identity = (letters == 6 && size == 16) || (letters == 4 && size == 18);
    if (iban || (identity && is_upper(at(start)))) add(start, end, Clue::kCode);
  }

  void colons(size_t colon) {
    size_t start = colon, end = colon, count = 0;
    bool doubled = false, digit = false;
    while (is_hex(at(start - 1))) digit |= is_digit(at(--start));
    for (; is_hex(at(end)) || at(end) == ':'; ++end) {
      count += at(end) == ':';
      doubled |= at(end) == ':' && at(end + 1) == ':';
      digit |= is_digit(at(end));
    }
    colons_end_ = end;
    if (digit && (doubled || count >= 6) && end - start >= 6) add(start, end, Clue::kColons);
  }

  void prefix(size_t start) {
    if (start >= size_) return;
    // Not from inside a word, or each of many prefixes in a row would be read to the word's end.
    const char32_t before = start ? text_[start - 1] : ' ';
    if (is_alnum(before) || before == '_' || before == '-') return;
    for (const auto& prefix : rules_.prefixes) {
      if (prefix.size() <= size_ - start && std::equal(prefix.begin(), prefix.end(), text_ + start))
        return add(start, start + prefix.size(), Clue::kPrefix);
    }
  }

  void assignment(size_t sign) {
    size_t end = sign;
    while (is_among(at(end - 1), U" \t\"'\\]")) --end;
    const auto lower = [&](size_t i) { return is_upper(at(i)) ? at(i) | 32 : at(i); };
    const char32_t last = lower(end - 1);
    for (const auto& name : rules_.names) {
      if (name.back() != last) continue;
      size_t same = 1;
      while (same < name.size() && name[name.size() - 1 - same] == lower(end - 1 - same)) ++same;
      if (same == name.size()) return add(end - same, end, Clue::kAssignment);
    }
  }

  const Rules& rules_;
  const Char* text_;
  size_t size_;
  std::vector<Place>& places_;
  // Each run is read once, which keeps the time linear.
  size_t digits_end_ = 0, code_end_ = 0, colons_end_ = 0;
};

}  // namespace tokenloom::redact
