// Offers the places where a chunk of prose might end, best first.
#pragma once

#include "chunk/matcher.h"

namespace tokenloom::chunk {

// chunking/patterns.py says what each of these is.
struct Rules {
  Sets sets;
  u32 spaces, line_ends;
  Pattern sure_edge;
  std::vector<Pattern> levels, fenced_levels;
  u32 lookahead;

  void validate() const {
    check(sure_edge, sets);
    bool valid = std::max(spaces, line_ends) < sets.size() && !levels.empty();
    for (const auto* patterns : {&levels, &fenced_levels}) {
      for (const Pattern& pattern : *patterns) {
        check(pattern, sets);
        valid &= pattern[0][0] == kOne;
      }
    }
    if (!valid) throw InputError("The rules for boundaries are malformed.");
  }
};

struct Heading {
  Position start, level, end;
};

class Prose {
 public:
  // Returns true to hear of no more places. So does each function that takes one.
  using Offer = Callback<bool(Position)>;
  using Fits = Callback<bool(Position, Position)>;

  // `fence_edges` holds the start and the end of each fenced block in turn.
  Prose(const Rules& rules, const Source& text, std::vector<Heading> headings,
        std::vector<Position> fence_edges)
      : rules_(rules),
        text_(rules.sets, text),
        headings_(std::move(headings)),
        fence_edges_(std::move(fence_edges)) {
    Position done = 0;
    bool valid = std::ranges::is_sorted(fence_edges_);
    for (const Position edge : fence_edges_) valid &= 0 <= edge && edge <= text_.size();
    for (const auto [start, _, end] : headings_)
      valid &= std::exchange(done, end) <= start && start < end && end <= text_.size();
    if (!valid) throw InputError("A heading or a fence is out of place.");
  }

  // The places after `done` and up to `reach`.
  bool ends(Position done, Position reach, Fits fits, Offer offer) const {
    const Position first = text_.skip(rules_.spaces, done, reach);
    // White space goes with the text before it, unless only it is too much.
    const auto or_bare = [&](Position end) {
      if (offer(end)) return true;
      Position bare = end;
      while (bare > first && text_.is(rules_.spaces, bare - 1)) --bare;
      return first < bare && bare < end && offer(bare);
    };
    if (headings_.empty() && fence_edges_.empty()) return plain(first, reach, or_bare);
    return marked(first, reach, fits, or_bare);
  }

 private:
  bool plain(Position first, Position reach, Offer offer) const {
    return std::ranges::any_of(rules_.levels, [&](const Pattern& pattern) {
      const Position end = text_.last(pattern, first, reach + rules_.lookahead);
      if (end == kNoMatch) return false;
      return (end <= reach && offer(end)) ||
             backwards(pattern, first, std::min(end - 1, reach), offer);
    });
  }

  // Headings stay with the text under them, unless that would cut what is whole without them.
  bool marked(Position first, Position reach, Fits fits, Offer offer) const {
    const Position body = past_headings(first, reach), far = 2 * reach - first;
    const Position floor = text_.skip(rules_.spaces, body, reach);
    if (sections(floor, reach, offer)) return true;
    const std::span<const Pattern> lesser =
        is_fenced(floor) ? std::span(rules_.fenced_levels) : std::span(rules_.levels).subspan(1);
    for (size_t level = 0; level <= lesser.size(); ++level) {
      const auto up_to = [&](Position most, Offer each) {
        return level ? backwards(lesser[level - 1], floor, most, each) : blocks(floor, most, each);
      };
      if (up_to(reach, offer)) return true;
      if (body == first) continue;
      Position nearest = text_.size();
      up_to(far, [&](Position end) { return nearest = std::min(nearest, end), false; });
      if (nearest <= far && fits(body, nearest) && offer(body)) return true;
    }
    return body > first && offer(body);
  }

  bool backwards(const Pattern& pattern, Position floor, Position reach, Offer offer) const {
    Position end = reach + rules_.lookahead;
    while ((end = text_.last(pattern, floor, end)) != kNoMatch) {
      if (end <= reach && offer(end)) return true;
    }
    return false;
  }

  Position past_headings(Position first, Position reach) const {
    for (Position body = first;;) {
      const auto heading = std::ranges::lower_bound(headings_, body, {}, &Heading::start);
      if (heading == headings_.end() || heading->start != body) return body;
      body = text_.skip(rules_.spaces, heading->end, reach);
      if (body >= reach) return first;
      while (body > heading->end && !text_.is(rules_.line_ends, body - 1)) --body;
    }
  }

  bool sections(Position floor, Position reach, Offer offer) const {
    std::vector<Heading> found;
    for (auto next = std::ranges::upper_bound(headings_, floor, {}, &Heading::start);
         next != headings_.end() && next->start <= reach; ++next) {
      found.push_back(*next);
    }
    std::ranges::sort(found, {}, [](const Heading& h) { return std::pair(h.level, -h.start); });
    return std::ranges::any_of(found, offer, &Heading::start);
  }

  // The first level's boundaries outside fenced code, and the edges of such code.
  bool blocks(Position floor, Position reach, Offer offer) const {
    for (size_t count = edges_up_to(reach);; --count) {
      const Position edge = count ? std::max(fence_edges_[count - 1], floor) : floor;
      // One back, since a fence's last line feed may start a blank line.
      if (!is_fenced(edge) && backwards(rules_.levels[0], std::max(edge - 1, floor), reach, offer))
        return true;
      if (edge == floor) return false;
      if (offer(edge)) return true;
      reach = edge - 1;
    }
  }

  size_t edges_up_to(Position position) const {
    return std::ranges::upper_bound(fence_edges_, position) - fence_edges_.begin();
  }
  bool is_fenced(Position position) const { return edges_up_to(position) % 2; }

  const Rules& rules_;
  Matcher text_;
  std::vector<Heading> headings_;
  std::vector<Position> fence_edges_;
};

}  // namespace tokenloom::chunk
