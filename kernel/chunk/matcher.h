// Runs the patterns of boundaries, which chunking/patterns.py writes, on a text where it lies.
#pragma once

#include <algorithm>
#include <array>
#include <span>
#include <vector>

#include "encode/source.h"

namespace tokenloom::chunk {

// In characters. Signed, since a range may end before it starts.
using Position = std::ptrdiff_t;
constexpr Position kNoMatch = -1;

// Up to 64 sets of characters. Each is given as its first member, the next non-member, and so on.
class Sets {
 public:
  explicit Sets(std::vector<std::vector<u32>> edges) : edges_(std::move(edges)), near_(kNear + 1) {
    if (edges_.size() > 64) throw InputError("There are too many sets of characters.");
    for (size_t set = 0; set < edges_.size(); ++set) {
      if (!std::ranges::is_sorted(edges_[set])) throw InputError("A set is out of order.");
      for (const u32 edge : edges_[set]) near_[std::min(edge, kNear)] ^= u64{1} << set;
    }
    for (u32 code = 1; code < kNear; ++code) near_[code] ^= near_[code - 1];
  }

  size_t size() const { return edges_.size(); }

  bool holds(u32 set, u32 code) const {
    if (code < kNear) return near_[code] >> set & 1;
    return (std::ranges::upper_bound(edges_[set], code) - edges_[set].begin()) % 2;
  }

 private:
  static constexpr u32 kNear = 0x10000;

  std::vector<std::vector<u32>> edges_;
  std::vector<u64> near_;
};

// kOne and kRun take a set, kBack a number of characters, and the rest a number of later steps.
// No step leads backwards, so every pattern ends.
enum Operation : u32 { kOne, kRun, kBack, kTry, kSkip, kIf, kUnless };
using Step = std::array<u32, 2>;
using Pattern = std::vector<Step>;

inline void check(const Pattern& pattern, const Sets& sets) {
  bool valid = !pattern.empty() && pattern.size() <= 1024;
  size_t left = pattern.size();
  for (const auto [operation, value] : pattern) {
    --left;
    valid &= operation <= kRun ? value < sets.size()
                               : operation == kBack || (operation <= kUnless && value <= left);
  }
  if (!valid) throw InputError("A pattern of boundaries is malformed.");
}

class Matcher {
 public:
  Matcher(const Sets& sets, const Source& text) : sets_(sets), text_(text) {}

  Position size() const { return text_.count; }

  bool is(u32 set, Position at) const {
    return text_.with_units([&](const auto* units) { return is(set, units, at); });
  }

  Position skip(u32 set, Position at, Position stop) const {
    for (stop = std::min(stop, size()); at < stop && is(set, at);) ++at;
    return at;
  }

  // Where a match from `at` ends. It sees nothing from `stop` on, which is within the text.
  Position match(std::span<const Step> steps, Position at, Position stop) const {
    for (size_t i = 0; i < steps.size();) {
      const auto [operation, value] = steps[i++];
      const std::span<const Step> rest = steps.subspan(i);
      if (operation == kOne) {
        if (at >= stop || !is(value, at++)) return kNoMatch;
      } else if (operation == kRun) {
        at = skip(value, at, stop);
      } else if (operation == kBack) {
        if ((at -= value) < 0) return kNoMatch;
      } else if (operation == kTry) {
        if (const Position end = match(rest, at, stop); end != kNoMatch) return end;
        i += value;
      } else if (operation == kSkip) {
        i += value;
      } else {
        const Position end = match(rest.first(std::min<size_t>(value, rest.size())), at, stop);
        if ((end != kNoMatch) != (operation == kIf)) return kNoMatch;
        i += value;
      }
    }
    return at;
  }

  // The end of the last match that starts from `floor` on and ends before `stop`. The pattern
  // starts with kOne.
  Position last(const Pattern& pattern, Position floor, Position stop) const {
    stop = std::min(stop, size());
    const u32 opening = pattern[0][1];
    return text_.with_units([&](const auto* units) {
      for (Position at = stop - 1; at >= floor; --at) {
        if (!is(opening, units, at)) [[likely]]
          continue;
        const Position end = match(std::span(pattern).subspan(1), at + 1, stop);
        if (at < end && end < stop) return end;
      }
      return kNoMatch;
    });
  }

 private:
  // The return of a CR LF reads as a space, so that every line end is one character.
  template <class Unit>
  bool is(u32 set, const Unit* units, Position at) const {
    if (units[at] == '\r' && at + 1 < size() && units[at + 1] == '\n') [[unlikely]]
      return sets_.holds(set, ' ');
    return sets_.holds(set, units[at]);
  }

  const Sets& sets_;
  Source text_;
};

}  // namespace tokenloom::chunk
