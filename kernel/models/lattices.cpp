#include "models/lattices.h"

namespace tokenloom {

size_t Lattices::fill(const Trie& trie, std::span<const Text> words) {
  text_.clear();
  size_t taken = 0;
  for (; taken < words.size() && text_.size() + words[taken].size < kPlaces; ++taken) {
    text_.append(words[taken].data, words[taken].size);
    text_.push(kBetween);
  }
  const u8* const text = text_.data();
  const u32 places = text_.size();
  first_.clear();
  first_.fill(places + 1, 0);
  u32* const counts = first_.data();
  Walk* const walks = walks_.room(places + 1);
  size_t live = 0;
  for (u32 at = 0; at < places; ++at) {
    walks[live] = {at, Trie::kRootBase};
    live += !is_continuation(text[at]) & (text[at] != kBetween);
  }
  found_.clear();
  for (u32 depth = 0; live; ++depth) {
    Found* found = found_.room(live + 1);
    for (const auto [start, base] : std::span(walks, std::exchange(live, 0))) {
      const u8 byte = text[start + depth], next = text[start + depth + 1];
      const Trie::Unit unit = *trie.child(base, byte);
      const bool exists = static_cast<u8>(unit.base_and_label) == byte;
      const bool ends_token = exists & (unit.value != kNone);
      const u32 onward = unit.base_and_label >> 8, rank = counts[start];
      *found = {{static_cast<u16>(start), static_cast<u16>(start + depth + 1), unit.value}, rank};
      found += ends_token;
      counts[start] = rank + ends_token;
      const bool goes_on = exists & (onward != 0) & (next != kBetween);
      __builtin_prefetch(trie.child(onward & -u32{goes_on}, next));
      walks[live] = {start, onward};
      live += goes_on;
    }
    found_.extend_to(found);
  }
  for (u32 at = 0, total = 0; at <= places; ++at) total += std::exchange(counts[at], total);
  Edge* const sorted = sorted_.room(found_.size() + 1);
  for (const auto& [edge, rank] : found_) sorted[counts[edge.start] + rank] = edge;
  sorted[found_.size()] = {};
  return taken;
}

bool Lattices::covers(u32 start, u32 stop) const {
  bool all = true;
  for (u32 at = start; at < stop; ++at) {
    const Edge& first = sorted_[first_[at]];
    all &= int{is_continuation(text_[at])} |
           ((first.start == at) & (first.end == at + char_width(text_[at])));
  }
  return all;
}

}  // namespace tokenloom
