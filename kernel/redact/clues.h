// One pass over a text for the few places that may hold personal data or a secret.
// Python judges each place, so a clue too many costs only time. Only kAddress is a finding.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "redact/filter.h"

namespace tokenloom::redact {

// In the order of Clue in pipeline/redaction/scanning.py.
enum class Clue { kAt, kDigits, kQuad, kColons, kCode, kPrefix, kAssignment, kAddress };

struct Place {
  size_t start, end;
  Clue clue;
};

// Words of two characters or more, which are looked for backwards.
class Endings {
 public:
  explicit Endings(const std::vector<std::u32string>& words) {
    for (const auto& word : words) words_[slot(word.end()[-2], word.back())].push_back(word);
  }

  // The length of the first word that stands before `end`, or 0. `at` reads the text.
  template <class F>
  size_t before(size_t end, F at) const {
    for (const auto& word : words_[slot(at(end - 2), at(end - 1))]) {
      size_t same = 0;
      while (same < word.size() && word[word.size() - 1 - same] == at(end - 1 - same)) ++same;
      if (same == word.size()) return same;
    }
    return 0;
  }

 private:
  static size_t slot(char32_t before, char32_t last) { return (before * 32 + last) % 1024; }

  std::vector<std::vector<std::u32string>> words_{1024};
};

struct Rules {
  // What each character below U+10000 is read as: a full-width digit as a digit, and so on. Then
  // the lower case of each.
  std::vector<uint16_t> plain, lower;
  // How secrets start.
  std::vector<std::u32string> prefixes;
  // In lower case: how the names of secrets end, the words after which any number may be private,
  // and those after which an address may be a version. In the last, a space is any non-letter.
  Endings names, cues, numberings;
  // How far before its number a cue may start.
  size_t cue_reach;
  Filter filter{plain, prefixes};
};

template <class Char>
class Scan {
 public:
  Scan(const Rules& rules, const Char* text, size_t size, std::vector<Place>& places)
      : rules_(rules), text_(text), size_(size), places_(places) {}

  void run() {
    uint64_t state = Filter::kStart;
    for (size_t i = 0; (i = rules_.filter.next(text_, i, size_, state)) < size_; ++i) {
      if (Filter::ends_prefix(state)) prefix(i + 1 - Filter::kReach);
      const char32_t c = at(i);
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
  // As far as Python looks on either side of an @.
  static constexpr size_t kLongestAddress = 256;
  // And before an IPv4 address.
  static constexpr size_t kLongestLead = 32;

  static bool is_digit(char32_t c) { return c - '0' < 10; }
  static bool is_upper(char32_t c) { return c - 'A' < 26; }
  static bool is_letter(char32_t c) { return (c | 32) - 'a' < 26; }
  static bool is_alnum(char32_t c) { return is_digit(c) || is_letter(c); }
  static bool is_word(char32_t c) { return is_alnum(c) || c == '_'; }
  static bool is_hex(char32_t c) { return is_digit(c) || (c | 32) - 'a' < 6; }
  template <char... kSet>
  static bool is_among(char32_t c) {
    return ((c == kSet) || ...);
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
    if (starts_domain(i + 1) || ends_login(i)) add(i, i + 1, Clue::kAt);
  }

  bool starts_domain(size_t start) const {
    const auto in_label = [&](size_t i) { return is_alnum(at(i)) || at(i) == '-' || at(i) > 0x7F; };
    size_t end = start;
    while (end < start + kLongestAddress && in_label(end)) ++end;
    return at(end) == '.' && in_label(end + 1);
  }

  // What follows the :// of a URL.
  bool ends_login(size_t end) const {
    size_t start = end;
    while (end - start < kLongestAddress && !is_among<'/', ' ', '\n'>(at(start - 1))) --start;
    return at(start - 1) == '/' && at(start - 2) == '/' && at(start - 3) == ':';
  }

  // Groups of digits with up to three separators between them.
  void digits(size_t start) {
    size_t end = start, count = 0, groups = 0, dots = 0, longest = 0, first = 0;
    Rest rest;
    for (size_t next = start, address_end = 0; is_digit(at(next)); ++groups) {
      if (next >= address_end) address_end = address(next);
      dots += next == end + 1 && at(end) == '.';
      for (end = next; is_digit(at(end));) ++end;
      count += end - next;
      longest = std::max(longest, end - next);
      if (!groups) first = count;
      if (next >= address_end) rest.add(end - next, at(next) == '0', at(next + 1) == '0');
      for (next = end; next < end + 3 && is_among<' ', '-', '.', '/', '(', ')'>(at(next));) ++next;
    }
    digits_end_ = end;
    // The end of a name or of a hash. One letter may belong to an identity number.
    if (is_letter(at(start - 1)) && is_alnum(at(start - 2))) count -= first;
    if (groups == 1 && is_letter(at(end)) && is_alnum(at(end + 1))) return;
    const bool decimal = groups == 2 && dots == 1 && at(start - 1) != '+';
    if (count < 7 || longest < 2 || decimal || (count <= 10 && is_date(start))) return;
    const bool lettered = is_letter(at(end + (at(end) == '-')));
    const bool signed_ = at(start - 1) == '+' || at(start - 2) == '+' || at(start - 3) == '+';
    if (signed_ || rest.may_stand_alone(lettered) || is_cued(start)) add(start, end, Clue::kDigits);
  }

  // The groups of a run that are in no address.
  struct Rest {
    void add(size_t size, bool zero_first, bool zero_second) {
      count += size, ++groups;
      zero |= zero_first;
      abroad |= zero_first && zero_second && size > 2;
    }
    // Without a cue or a plus, years, counts and times have none of the forms that are private.
    bool may_stand_alone(bool lettered) const {
      return abroad || (count >= 7 && (count >= 13 || groups > 2 || zero || lettered));
    }
    size_t count = 0, groups = 0;
    bool zero = false, abroad = false;
  };

  bool is_cued(size_t start) const {
    const auto lower = [&](size_t i) -> char32_t { return at(i) >> 16 ? 0 : rules_.lower[at(i)]; };
    for (size_t end = start - std::min(start, rules_.cue_reach); end <= start; ++end) {
      if (rules_.cues.before(end, lower)) return true;
    }
    return false;
  }

  // Where the IPv4 address of a host ends that starts here, or 0. Logs have one in each line, so
  // those that nothing calls into question need no judge.
  size_t address(size_t start) {
    if (is_word(at(start - 1)) || (at(start - 1) == '.' && is_alnum(at(start - 2)))) return 0;
    size_t end = start, octets[4] = {};
    for (size_t& octet : octets) {
      if (end > start && at(end++) != '.') return 0;
      const size_t first = end;
      while (is_digit(at(end)) && end < first + 3) octet = octet * 10 + at(end++) - '0';
      if (end == first || octet > 255 || (at(first) == '0' && end > first + 1)) return 0;
    }
    if (is_word(at(end)) || (at(end) == '.' && is_digit(at(end + 1)))) return 0;
    const auto [a, b, c, d] = octets;
    if (a == 0 || a == 127 || a > 223) return 0;
    // Versions and the titles of sections have small numbers.
    const bool large = std::max({b, c, d}) >= 32, usual = a > 99 || (a == 10 && b == 0);
    const bool sure = (large || (usual && !may_be_title(start, end))) && !may_be_numbering(start);
    add(start, end, sure ? Clue::kAddress : Clue::kQuad);
    return end;
  }

  bool may_be_title(size_t start, size_t end) const {
    if (!is_among<' ', '.'>(at(end)) || (at(end) == ' ' && at(end + 1) == '-')) return false;
    size_t lead = start;
    while (start - lead < kLongestLead && is_among<' ', '/', '#', '*'>(at(lead - 1))) --lead;
    return start - lead == kLongestLead || at(lead - 1) == '\n';
  }

  // After a word such as "version" or "RFC 791", after any word beyond ASCII, or as in "a-", ">=".
  bool may_be_numbering(size_t start) const {
    if (at(start - 1) == '-' || (at(start - 1) == '=' && !is_alnum(at(start - 2)))) return true;
    const auto skip = [&](size_t i, auto test) {
      while (start - i < kLongestLead && test(at(i - 1))) --i;
      return i;
    };
    const size_t signs = skip(start, [](char32_t c) { return c < 0x80 && !is_alnum(c); });
    size_t end = skip(signs, is_digit);
    end -= end != signs && at(end - 1) == ' ';
    const auto letter = [&](size_t i) -> char32_t { return is_letter(at(i)) ? at(i) | 32 : ' '; };
    return at(signs - 1) >= 0x80 || at(skip(end, is_letter) - 1) >= 0x80 ||
           rules_.numberings.before(end, letter);
  }

  // As 2024-01-31 or 31.1.2024, which logs have in each line. Too few digits follow to matter.
  bool is_date(size_t i) const {
    if (at(i - 1) == '+' || at(i - 2) == '+') return false;
    size_t sizes[3];
    bool years[3];
    for (size_t group = 0; group < 3; ++group) {
      if (group && !is_among<'-', '.', '/'>(at(i++))) return false;
      years[group] = (at(i) == '1' && at(i + 1) == '9') || (at(i) == '2' && at(i + 1) == '0');
      for (sizes[group] = 0; is_digit(at(i)); ++i) ++sizes[group];
    }
    const auto is_year = [&](size_t group) { return years[group] && sizes[group] == 4; };
    const auto is_short = [&](size_t group) { return sizes[group] == 1 || sizes[group] == 2; };
    return is_short(1) && ((is_year(0) && is_short(2)) || (is_short(0) && is_year(2)));
  }

  // A word of letters and then digits, as IBANs and some identity numbers are.
  void code(size_t digit) {
    size_t start = digit, end = digit;
    while (is_letter(at(start - 1))) --start;
    while (is_alnum(at(end))) ++end;
    code_end_ = end;
    const size_t letters = digit - start, size = end - start;
    if (!is_digit(at(digit + 1))) return;
    const bool grouped = size == 4 && is_among<' ', '-'>(at(end)) && is_alnum(at(end + 1));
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
    // Not from inside a word, or each of many prefixes in a row would be read to the word's end.
    const char32_t before = start ? text_[start - 1] : ' ';
    if (is_alnum(before) || before == '_' || before == '-') return;
    for (const auto& prefix : rules_.prefixes) {
      if (at(start + prefix.size()) == '\n') continue;
      if (std::equal(prefix.begin(), prefix.end(), text_ + start))
        return add(start, start + prefix.size(), Clue::kPrefix);
    }
  }

  void assignment(size_t sign) {
    size_t end = sign;
    while (is_among<' ', '\t', '"', '\'', '\\', ']'>(at(end - 1))) --end;
    const auto lower = [&](size_t i) { return is_upper(at(i)) ? at(i) | 32 : at(i); };
    if (const size_t size = rules_.names.before(end, lower))
      add(end - size, end, Clue::kAssignment);
  }

  const Rules& rules_;
  const Char* text_;
  size_t size_;
  std::vector<Place>& places_;
  // Each run is read once, which keeps the time linear.
  size_t digits_end_ = 0, code_end_ = 0, colons_end_ = 0;
};

}  // namespace tokenloom::redact
