#include "train/word_counts.h"

namespace tokenloom {

void WordCounts::add(const u8* word, u32 size, const Key& key, u64 count) {
  const bool is_long = size > kShortKeyBytes;
  size_t at = hash_of(key) & mask_;
  for (; slots_[at].count; at = (at + 1) & mask_) {
    Slot& slot = slots_[at];
    if (slot.key == key && (!is_long || same_bytes(arena_.data() + slot.offset, word, size))) {
      slot.count += count;
      return;
    }
  }
  slots_[at] = {key, count, arena_.size()};
  if (is_long) arena_.append(word, size);
  if (++entries_ * 10 > mask_ * 7) resize(2 * (mask_ + 1));
}

void WordCounts::each(Callback<void(const u8*, u32, u64)> visit) const {
  for (const Slot& slot : std::span(slots_, mask_ + 1)) {
    if (!slot.count) continue;
    if (const u32 size = slot.key.high >> 56) {
      visit(reinterpret_cast<const u8*>(&slot.key), size, slot.count);
    } else {
      visit(arena_.data() + slot.offset, slot.key.high, slot.count);
    }
  }
}

void WordCounts::resize(size_t slots) {
  const std::span<const Slot> old_slots(slots_, slots_ ? mask_ + 1 : 0);
  const Pages old = std::exchange(table_, Pages(slots * sizeof(Slot)));
  slots_ = reinterpret_cast<Slot*>(table_.data());
  mask_ = slots - 1;
  for (const Slot& slot : old_slots) {
    if (!slot.count) continue;
    size_t at = hash_of(slot.key) & mask_;
    while (slots_[at].count) at = (at + 1) & mask_;
    slots_[at] = slot;
  }
}

void WordCounter::on_cached_pieces(const Text& text, const Pieces& pieces) {
  constexpr u32 kBatch = 128;
  const auto piece = [&](u32 i) { return text.slice(pieces.begins[i], pieces.ends[i]); };
  if (pipeline_.cached_stage + 1 < pipeline_.stages.size()) {
    for (u32 i = 0; i < pieces.count; ++i) run_stages(pipeline_.cached_stage + 1, piece(i));
    return;
  }
  Key keys[kBatch];
  for (u32 first = 0; first < pieces.count; first += kBatch) {
    const u32 count = std::min(kBatch, pieces.count - first);
    for (u32 i = 0; i < count; ++i) {
      counts.prefetch(keys[i] = key_of(piece(first + i).data, piece(first + i).size));
    }
    for (u32 i = 0; i < count; ++i)
      counts.add(piece(first + i).data, piece(first + i).size, keys[i], 1);
  }
}

void WordCounter::on_word(const Text& word) {
  counts.add(word.data, word.size, key_of(word.data, word.size), 1);
}

}  // namespace tokenloom
