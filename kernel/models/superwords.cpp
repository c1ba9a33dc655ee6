#include "models/superwords.h"

#include "models/lockstep.h"
#include "models/merging.h"

namespace tokenloom {

Superwords::Superwords(const Section& section, const Section& whole, u32 id_limit)
    : early_(make_bpe(section["early"], id_limit)),
      late_(section["late"], id_limit),
      parts_(section.array<u8>("parts", 1 << 16)),
      sizes_(section.array<u32>("sizes", id_limit)),
      byte_ids_(whole.array<u32>("byte_ids", 256)),
      whole_words_(whole, "whole_words", id_limit) {
  // A word must be whole characters.
  for (u32 i = 0; i < 1 << 16; ++i) {
    if (parts_[i] > !is_continuation(i & 255)) section.require(false, "parts");
  }
  for (u32 byte = 0; byte < 0xF5; ++byte) {
    lacks_bytes_ |= byte_ids_[byte] == kNone && byte != 0xC0 && byte != 0xC1;
  }
  for (const auto [left, right] : section.array<Span>("joinable")) {
    joinable_[bit_of(left, right)] = true;
  }
}

bool Superwords::takes(const Text& phrase) const {
  const auto is_lost = [&](u8 byte) { return byte_ids_[byte] == kNone; };
  return whole_words_.longest_prefix(phrase.data, phrase.size).size != phrase.size &&
         !(lacks_bytes_ && std::any_of(phrase.data, phrase.data + phrase.size, is_lost));
}

void Superwords::merge(Buffer<u32>& ids, size_t first, u32 begin, std::span<const u32> phrase_ends,
                       const Request& request, ModelScratch& scratch) const {
  const u32 count = checked_size(ids.size() - first);
  if (late_.empty() || count < 2) return;
  scratch.symbols.clear();
  scratch.rows.clear();
  *ids.room(1) = 0;
  u32* const own = ids.data() + first;
  Token* const symbols = scratch.symbols.room(count + 8);
  // Each row is a run of tokens that late merges may join. Where one ends cannot be predicted.
  Span* row = scratch.rows.room(count / 2 + 1);
  const u32* end = phrase_ends.data();
  for (u32 i = 0, start = 0, place = begin; i < count; ++i) {
    symbols[i] = {own[i], i + 1};
    const bool ends_phrase = (place += sizes_[own[i]]) == *end;
    end += ends_phrase & (end != &phrase_ends.back());
    const bool stops = ends_phrase | !joinable_[bit_of(own[i], own[i + 1])];
    *row = {start, i + 1};
    row += stops & (start < i);
    start = stops ? i + 1 : start;
  }
  symbols[count] = {kNone, 0};
  scratch.rows.extend_to(row);
  merge_in_lockstep(late_, symbols, scratch.rows);

  u32* to = own;
  u32 done = 0;
  const auto copy_until = [&](u32 stop) {
    u32 i = 0;
    do {
      for (const u32 block = i + 8; i < block; ++i) to[i] = symbols[done + i].id;
    } while (done + i < stop);
    to += stop - done;
  };
  for (const auto [start, stop] : scratch.rows) {
    // A long row is left as it was, and a merged one is never long.
    if (stop - start <= kLongestInLockstep) {
      copy_until(stop);
    } else {
      copy_until(start);
      scratch.tokens.clear();
      merge_symbols(late_, {symbols + start, symbols + stop}, request, scratch.tokens);
      to = std::ranges::transform(scratch.tokens, to, &Token::id).out;
    }
    done = symbols[stop - 1].end;
  }
  copy_until(count);
  ids.extend_to(to);
}

}  // namespace tokenloom
