// Runs a pattern that Python compiled to a table of states.
#pragma once

#include "core/tables.h"
#include "core/text.h"

namespace tokenloom {

class Automaton {
 public:
  struct Scan {
    // Where the match ends, or where the scan began if there is none.
    u32 end;
    // How far it had to read to know.
    u32 reached;
  };

  explicit Automaton(const Section& section)
      : classes_(section["classes"]),
        transitions_(section.array<u16>("transitions")),
        columns_(section.number("columns")) {
    section.require(std::ranges::max(classes_.values()) + 1u < columns_ && !transitions_.empty() &&
                        std::max(std::ranges::max(transitions_) / 2 + 1, 2) * size_t{columns_} <=
                            transitions_.size(),
                    "transitions");
    for (u32 byte = 0; byte < 128; ++byte) ascii_[byte] = classes_[byte];
  }

  // An entry is the next state times two, plus one if a match ends before this character.
  Scan scan(const Text& text, u32 position) const {
    u32 end = position, state = 1;
    while (position < text.size) {
      const Char next = read_char(text.data + position);
      const u32 column = next.code < 128 ? ascii_[next.code] : classes_[next.code];
      const u32 entry = transitions_[state * columns_ + column];
      if (entry & 1) end = position;
      state = entry >> 1;
      if (state == 0) return {end, position};
      position += next.width;
    }
    return {transitions_[state * columns_ + columns_ - 1] & 1 ? text.size : end, text.size};
  }

 private:
  CodeTable<u8> classes_;
  std::span<const u16> transitions_;
  u32 columns_;
  u8 ascii_[128];
};

}  // namespace tokenloom
