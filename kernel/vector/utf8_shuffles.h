// Byte shuffles that pack four characters, each in a 32-bit lane of its own, into UTF-8.
#pragma once

#include "core/basics.h"

namespace tokenloom {

// A lane holds, from its first byte: the lead of a three-byte form, the byte before the last, and
// the last byte. Bit i of the index says that character i is not ASCII; bit i + 4, that it needs
// three bytes.
struct Utf8Shuffles {
  alignas(16) u8 picks[256][16] = {};
  u8 sizes[256] = {};

  constexpr Utf8Shuffles() {
    for (u32 index = 0; index < 256; ++index) {
      for (u32 lane = 0; lane < 4; ++lane) {
        const u32 width = 1 + (index >> lane & 1) + (index >> (lane + 4) & 1);
        for (u32 byte = 3 - width; byte < 3; ++byte) picks[index][sizes[index]++] = 4 * lane + byte;
      }
    }
  }
};

inline constexpr Utf8Shuffles kUtf8Shuffles;

}  // namespace tokenloom
