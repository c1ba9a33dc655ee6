// Walks JSON without building it. It takes only what is plainly sound, and explains nothing: the
// caller has a full parser for whatever this one declines. It does not check that text is UTF-8.
#pragma once

#include <array>
#include <bit>
#include <charconv>
#include <string_view>

#include "core/utf8.h"

namespace tokenloom {

enum JsonKind : u32 { kJsonAbsent = 1, kJsonNull = 2, kJsonString = 4, kJsonInteger = 8 };

// With `kByLine`, no value goes past a line's end. A method that gives false leaves the position
// anywhere.
template <bool kByLine>
class JsonScanner {
 public:
  // `strings` has room for all of `json`, since no escape is shorter than what it stands for.
  JsonScanner(std::string_view json, u8* strings)
      : at_(json.data()), end_(at_ + json.size()), out_(strings) {}

  bool is_done() const { return at_ == end_; }
  bool is_at(char wanted) const { return at_ != end_ && *at_ == wanted; }

  bool line_end() {
    skip_spaces();
    return is_done() || take('\n');
  }

  // `member` gets each key, and takes its value.
  template <class Member>
  bool object(const Member& member) {
    if (!mark('{')) return false;
    if (mark('}')) return true;
    do {
      std::string_view key;
      if (!passing_string(key) || !mark(':') || !member(key)) return false;
    } while (mark(','));
    return mark('}');
  }

  // `item` takes each value.
  template <class Item>
  bool array(const Item& item) {
    if (!mark('[')) return false;
    if (mark(']')) return true;
    do {
      if (!item()) return false;
    } while (mark(','));
    return mark(']');
  }

  // Its kind, or 0.
  u32 scalar(std::string_view& text) {
    if (take('"')) return string(text) * kJsonString;
    if (take("null")) return kJsonNull;
    const char* const start = at_;
    if (!integer()) return 0;
    text = {start, at_};
    return (text.size() <= kMostDigits && text != "-0") * kJsonInteger;
  }

  // One that the next string overwrites.
  bool passing_string(std::string_view& text) {
    u8* const start = out_;
    const bool found = take('"') && string(text);
    out_ = start;
    return found;
  }

  bool skip_value(int depth = kDeepest) {
    if (depth == 0) return false;
    if (std::string_view ignored; is_at('"')) return passing_string(ignored);
    if (is_at('{')) return object([&](std::string_view) { return skip_value(depth - 1); });
    if (is_at('[')) return array([&] { return skip_value(depth - 1); });
    return take("null") || take("true") || take("false") || number();
  }

 private:
  static constexpr int kDeepest = 32;
  // Parsers differ on integers that do not fit 64 bits.
  static constexpr size_t kMostDigits = 18;

  // What each letter stands for after a backslash, or 0.
  static constexpr std::array<u8, 256> kEscaped = [] {
    constexpr std::string_view letters = "n\"t\\r/bf", meanings = "\n\"\t\\\r/\b\f";
    std::array<u8, 256> table{};
    for (size_t i = 0; i < letters.size(); ++i) table[letters[i]] = meanings[i];
    return table;
  }();

  // The compiler's own vectors, which it fits to any processor.
  using Sixteen = u8 __attribute__((vector_size(16)));

  // Of a byte, or of each in a vector.
  template <class Bytes>
  static auto ends_plain_text(Bytes bytes) {
    return (bytes == '"') | (bytes == '\\') | (bytes < ' ');
  }

  bool take(char wanted) {
    const bool found = is_at(wanted);
    at_ += found;
    return found;
  }

  bool take(std::string_view wanted) {
    const bool found = std::string_view(at_, end_).starts_with(wanted);
    if (found) at_ += wanted.size();
    return found;
  }

  void skip_spaces() {
    while (is_at(' ') || is_at('\t') || is_at('\r') || (!kByLine && is_at('\n'))) ++at_;
  }

  // With the spaces around it.
  bool mark(char wanted) {
    skip_spaces();
    const bool found = take(wanted);
    skip_spaces();
    return found;
  }

  bool digits() {
    const char* const start = at_;
    while (at_ != end_ && *at_ >= '0' && *at_ <= '9') ++at_;
    return at_ != start;
  }

  bool integer() {
    take('-');
    return take('0') || digits();
  }

  bool number() {
    if (!integer() || (take('.') && !digits())) return false;
    if (!take('e') && !take('E')) return true;
    if (!take('+')) take('-');
    return digits();
  }

  // From after the opening quote.
  bool string(std::string_view& text) {
    u8* const start = out_;
    while (true) {
      copy_plain_text();
      if (take('"')) break;
      if (end_ - at_ < 2 || *at_ != '\\') return false;
      if (const u8 meaning = kEscaped[static_cast<u8>(at_[1])]) {
        *out_++ = meaning;
        at_ += 2;
        continue;
      }
      u32 code = unit();
      if (is_surrogate(code)) {
        const u32 low = unit();
        code = are_a_pair(code, low) ? code_of_pair(code, low) : kNone;
      }
      if (code == kNone) return false;
      out_ = write_char(out_, code);
    }
    text = {reinterpret_cast<const char*>(start), static_cast<size_t>(out_ - start)};
    return true;
  }

  void copy_plain_text() {
    // Copies of the members, which a store of bytes might otherwise change.
    const char *from = at_, *const end = end_;
    u8* to = out_;
    for (; end - from >= 16; from += 16, to += 16) {
      const auto bytes = load<Sixteen>(from);
      store(to, bytes);
      const auto [low, high] = std::bit_cast<std::array<u64, 2>>(ends_plain_text(bytes));
      if (!(low | high)) continue;
      const int plain = (std::countr_zero(low) + (low ? 0 : std::countr_zero(high))) / 8;
      at_ = from + plain;
      out_ = to + plain;
      return;
    }
    while (from != end && !ends_plain_text<u8>(*from)) *to++ = *from++;
    at_ = from;
    out_ = to;
  }

  // The number in a \uXXXX, or kNone.
  u32 unit() {
    u32 number = 0;
    if (!take("\\u") || end_ - at_ < 4) return kNone;
    at_ += 4;
    return std::from_chars(at_ - 4, at_, number, 16).ptr == at_ ? number : kNone;
  }

  const char* at_;
  const char* const end_;
  u8* out_;
};

}  // namespace tokenloom
