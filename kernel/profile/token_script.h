// The script of a token, whose bytes may begin and end inside characters.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <span>

#include "core/basics.h"

namespace tokenloom {

// The script that has over a third of these code points, or else 0.
inline u8 usual_script(std::span<const u8> scripts, size_t first, size_t count) {
  std::array<size_t, 256> sizes{};
  for (size_t point = first; point < std::min(first + count, scripts.size()); ++point)
    ++sizes[scripts[point]];
  const auto most = std::max_element(sizes.begin() + 1, sizes.end());
  return *most * 3 > count ? most - sizes.begin() : 0;
}

// That of the first character that has one. `scripts` has a number for each code point.
inline u8 token_script(std::span<const u8> token, std::span<const u8> scripts) {
  for (size_t at = 0; at < token.size();) {
    const u8 lead = token[at++];
    const int ones = std::countl_one(lead);
    if (ones == 1 || ones > 4) continue;
    size_t point = lead & (0x7F >> ones);
    int missing = ones ? ones - 1 : 0;
    for (; missing && at < token.size() && token[at] >> 6 == 2; --missing)
      point = point << 6 | (token[at++] & 63);
    if (missing) return usual_script(scripts, point << 6 * missing, size_t{1} << 6 * missing);
    if (point < scripts.size() && scripts[point]) return scripts[point];
  }
  return 0;
}

}  // namespace tokenloom
