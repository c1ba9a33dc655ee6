// Whether bytes are valid UTF-8, at the speed of vectors.
#pragma once

#include <initializer_list>

#include "core/basics.h"

namespace tokenloom {

// Whether `byte` may not follow the three before it. It has no branch, so loops are vectorised.
inline u8 breaks_utf8(u8 third, u8 second, u8 last, u8 byte) {
  const u8 must_continue = (last >= 0xC0) | (second >= 0xE0) | (third >= 0xF0);
  const u8 continues = (byte & 0xC0) == 0x80;
  const u8 never = ((byte & 0xFE) == 0xC0) | (byte > 0xF4);
  const u8 overlong = ((last == 0xE0) & (byte < 0xA0)) | ((last == 0xF0) & (byte < 0x90));
  const u8 no_character = ((last == 0xED) & (byte > 0x9F)) | ((last == 0xF4) & (byte > 0x8F));
  return (must_continue ^ continues) | never | overlong | no_character;
}

inline bool is_utf8(const u8* bytes, size_t size) {
  u8 broken = 0;
  const auto check = [&](size_t start, size_t end) {
    for (size_t i = start; i < end; ++i) {
      broken |= breaks_utf8(bytes[i - 3], bytes[i - 2], bytes[i - 1], bytes[i]);
    }
  };
  constexpr size_t kRun = 128;
  size_t done = 3;
  for (; done + kRun <= size; done += kRun) {
    // A run of ASCII that follows ASCII is sound.
    u64 bits = load<u64>(bytes + done - 3);
    for (size_t i = 0; i < kRun; i += 8) bits |= load<u64>(bytes + done + i);
    if (bits & 0x8080808080808080) check(done, done + kRun);
  }
  check(done, size);
  // Beyond either end there are zeros, which continue nothing.
  const auto at = [&](size_t i) -> u8 { return i < size ? bytes[i] : 0; };
  for (const size_t i : {size_t{0}, size_t{1}, size_t{2}, size}) {
    broken |= breaks_utf8(at(i - 3), at(i - 2), at(i - 1), at(i));
  }
  return !broken;
}

}  // namespace tokenloom
