#include "decode/transcode.h"

#include <algorithm>

#include "core/utf8.h"

namespace tokenloom {
namespace {

constexpr u8 kNeverValid = 0xFF;
constexpr size_t kStride = 16;

// As read_char, of bytes that may be anything. The width is 0 if they are invalid.
inline Char read_character(const u8* at, const u8* end) {
  const u32 lead = at[0];
  if (lead < 0x80) return {lead, 1};
  if (end - at < 2 || !is_continuation(at[1])) return {0, 0};
  u32 code = (lead & 0x1F) << 6 | (at[1] & 0x3Fu);
  if (lead < 0xE0) return {code, lead >= 0xC2 ? 2u : 0u};
  if (end - at < 3 || !is_continuation(at[2])) return {0, 0};
  code = (code & 0x3FF) << 6 | (at[2] & 0x3Fu);
  if (lead < 0xF0) return {code, code >= 0x800 && (code & 0xF800) != 0xD800 ? 3u : 0u};
  if (end - at < 4 || !is_continuation(at[3])) return {0, 0};
  code = code << 6 | (at[3] & 0x3Fu);
  return {code, code >= 0x10000 && code <= 0x10FFFF ? 4u : 0u};
}

// Widens a whole stride, and returns how many of its leading bytes were ASCII and so are right.
template <typename Unit>
size_t widen_stride(const u8* from, Unit* to) {
  u8 bytes[kStride];
  std::memcpy(bytes, from, kStride);
  for (size_t i = 0; i < kStride; ++i) to[i] = bytes[i];
  u64 words[2];
  std::memcpy(words, bytes, kStride);
  constexpr u64 kHighBits = 0x8080808080808080;
  if (((words[0] | words[1]) & kHighBits) == 0) return kStride;
  if (words[0] & kHighBits) return static_cast<size_t>(std::countr_zero(words[0] & kHighBits)) / 8;
  return 8 + static_cast<size_t>(std::countr_zero(words[1] & kHighBits)) / 8;
}

template <typename Unit>
bool fill_units(std::span<const u8> text, std::span<Unit> out) {
  const u8* from = text.data();
  const u8* const end = from + text.size();
  Unit* to = out.data();
  Unit* const limit = to + out.size();
  while (from != end) {
    // Each character left to write has a byte left to read, so this bounds both sides.
    while (static_cast<size_t>(limit - to) >= kStride) {
      const size_t ascii = widen_stride(from, to);
      from += ascii;
      to += ascii;
      if (ascii < kStride) break;
    }
    // A lone space between two words of another script is not worth a stride.
    while (from != end) {
      const Char character = read_character(from, end);
      if (character.width == 0) return false;
      *to++ = static_cast<Unit>(character.code);
      from += character.width;
      if (character.width == 1 && from != end && *from < 0x80) break;
    }
  }
  return true;
}

}  // namespace

TextShape measure_text(std::span<const u8> text) {
  // A block's count fits a byte, which lets the compiler use the narrowest vector lanes.
  constexpr size_t kBlock = 240;
  size_t characters = text.size();
  u8 highest = 0;
  for (size_t start = 0; start < text.size(); start += kBlock) {
    u8 continuations = 0;
    for (const u8 byte : text.subspan(start, std::min(kBlock, text.size() - start))) {
      continuations = static_cast<u8>(continuations + is_continuation(byte));
      highest = highest > byte ? highest : byte;
    }
    characters -= continuations;
  }
  if (highest < 0x80) return {characters, 0x7F};
  if (highest < 0xC4) return {characters, 0xFF};
  return {characters, highest < 0xF0 ? 0xFFFFu : 0x10FFFFu};
}

bool transcode_text(std::span<const u8> text, TextShape shape, void* units) {
  const size_t count = shape.characters;
  switch (shape.ceiling) {
    case 0x7F:
      std::copy(text.begin(), text.end(), static_cast<u8*>(units));
      return true;
    case 0xFF:
      return fill_units(text, std::span(static_cast<u8*>(units), count));
    case 0xFFFF:
      return fill_units(text, std::span(static_cast<u16*>(units), count));
    default:
      return fill_units(text, std::span(static_cast<u32*>(units), count));
  }
}

void isolate_invalid_bytes(std::span<u8> text) {
  for (size_t at = 0; at < text.size();) {
    const size_t length = read_character(&text[at], text.data() + text.size()).width;
    if (length == 0) text[at] = kNeverValid;
    at += std::max<size_t>(length, 1);
  }
}

void isolate_unfinished_character(std::span<u8> text) {
  for (size_t tail = 1; tail <= std::min<size_t>(3, text.size()); ++tail) {
    if (!is_continuation(text[text.size() - tail])) return isolate_invalid_bytes(text.last(tail));
  }
}

}  // namespace tokenloom
