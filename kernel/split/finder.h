// Finds the matches of any pattern: by its automaton, or else by asking the host.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "split/automaton.h"
#include "split/lookarounds.h"
#include "vector/backend.h"

namespace tokenloom {

// Gives the byte spans of a pattern's matches in a text. It is called from any thread.
using HostFinder =
    std::function<std::vector<Span>(std::string_view pattern, std::string_view text)>;

class Finder {
 public:
  Finder(const Section& section, const HostFinder& host);

  // Calls found(start, end) for each match, left to right.
  void find(const Text& text, Callback<void(u32, u32)> found) const;

 private:
  std::string_view source_;
  std::optional<Automaton> automaton_;
  std::optional<NumberFinder> numbers_;
  std::optional<TermFinder> terms_;
  std::optional<ClassTable> starters_;
  HostFinder host_;
};

}  // namespace tokenloom
