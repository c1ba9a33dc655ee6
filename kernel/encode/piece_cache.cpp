#include "encode/piece_cache.h"

namespace tokenloom {
namespace {

constexpr size_t kFirstSlots = 1 << 12, kFirstArenaWords = 1 << 14;

}  // namespace

PieceCache::PieceCache(size_t limit, bool narrow)
    : narrow_(narrow),
      limit_(limit),
      most_slots_(std::clamp<size_t>(std::bit_floor(limit / 8 * 5 / sizeof(Slot)), 8, 1 << 30)),
      arena_size_(std::min<size_t>(
          (limit - std::min(limit, most_slots_ * sizeof(Slot))) / sizeof(u32), 1 << 30)) {
  resize(std::min(kFirstSlots, most_slots_));
}

void PieceCache::prepare(const Text& text, const Pieces& pieces, Probe* probes) const {
  const View table = view();
  const auto place = [&](Probe& probe) {
    probe.hash = quick_hash(probe.key);
    __builtin_prefetch(table.slots + (probe.hash & table.mask));
  };
  const u8* const data = text.data;
  const auto [begins, ends, count] = pieces;
  // This first loop is vectorised. Long pieces get their keys last, which spares the second a
  // branch.
  alignas(8) u8 sizes[kBatch], is_long[kBatch + 8];
  for (size_t i = 0; i < count; ++i) {
    sizes[i] = std::min(ends[i] - begins[i], kShortKeyBytes);
    is_long[i] = ends[i] - begins[i] > kShortKeyBytes;
  }
  store<u64>(is_long + count, 0);
#pragma GCC unroll 4
  for (size_t i = 0; i < count; ++i) {
    Key key;
    write_short_key(data + begins[i], sizes[i], key);
    probes[i].key = key;
    place(probes[i]);
  }
  u64 masks[kBatch / 64] = {};
  for (u32 i = 0; i < count; i += 8) {
    masks[i / 64] |= load<u64>(is_long + i) * 0x0102040810204080 >> 56 << i % 64;
  }
  for (u32 first = 0; first < count; first += 64) {
    for (u64 mask = masks[first / 64]; mask; mask &= mask - 1) {
      const u32 i = first + __builtin_ctzll(mask);
      probes[i].key = long_key(data + begins[i], std::min(ends[i] - begins[i], kLongestPiece + 1));
      place(probes[i]);
    }
  }
}

bool PieceCache::find(const Text& piece, const Probe& probe, Buffer<u32>& out) {
  const auto& [key, hash] = probe;
  const u32 home = hash & mask_;
  for (u32 at = home, left = kLongestWalk; slots_[at].key.high && left--;
       at = (at + 1) & (mask_ + 1)) {
    const Slot& slot = slots_[at];
    if (!(bare(slot.key) == key)) continue;
    if (slot.count() == kSpilled) {
      const u32* values = arena() + slot.spill.offset;
      const u32 count = slot.spill.count;
      if (piece.size > kShortKeyBytes &&
          !same_bytes(reinterpret_cast<const u8*>(values + count), piece.data, piece.size)) {
        continue;
      }
      u32* to = out.room(count);
      for (u32 i = 0; i < count; i += 16) std::memcpy(to + i, values + i, 64);
      out.extend_to(to + count);
      return true;
    }
    u32* to = out.room(8);
    narrow_ ? unpack<true>(slot, to) : unpack<false>(slot, to);
    out.extend_to(to + slot.count());
    // What is asked for moves into its first line. The slot that it evicts stays within reach.
    if (at - home > 1) std::swap(slots_[at], slots_[home + (++swaps_ & 1)]);
    return true;
  }
  return false;
}

void PieceCache::insert(const Text& piece, const Probe& probe, std::span<const u32> values) {
  const auto& [key, hash] = probe;
  if (piece.size > kLongestPiece || values.empty()) return;
  const bool is_long = piece.size > kShortKeyBytes;
  const bool spills = is_long || values.size() > (narrow_ ? 7 : 4);
  const size_t words = spills ? values.size() + (is_long ? (piece.size + 3) / 4 : 0) : 0;
  if (words > arena_size_) return;
  make_room(words);
  Slot* const free = free_slot(key, hash);
  if (!free) return;
  Slot& slot = *free;
  ++entries_;
  slot.key = {key.low, key.high | (spills ? kSpilled : values.size()) << 60};
  if (spills) {
    slot.spill = {static_cast<u32>(arena_used_), static_cast<u32>(values.size())};
    u32* after = std::copy(values.begin(), values.end(), arena() + arena_used_);
    if (is_long) std::memcpy(after, piece.data, piece.size);
    arena_used_ += words;
  } else if (narrow_) {
    for (size_t i = 0; i < values.size(); ++i) slot.narrow[i] = values[i];
  } else {
    for (size_t i = 0; i < values.size(); ++i) slot.wide[i] = values[i];
  }
}

void PieceCache::seed(std::span<const Key> keys, const u8* left_out) {
  const size_t slots = std::bit_ceil(3 * keys.size());
  if (keys.empty() || slots > most_slots_) return;
  if (slots > slot_count()) resize(slots);
  for (u32 i = 0; i < keys.size(); ++i) {
    __builtin_prefetch(slots_ +
                       (quick_hash(keys[std::min<size_t>(i + 16, keys.size() - 1)]) & mask_));
    const u32 size = keys[i].high >> 56;
    if (size == 0 || size > kShortKeyBytes || left_out[i]) continue;
    insert({nullptr, size}, {keys[i], quick_hash(keys[i])}, {&i, 1});
  }
}

// Null if the key is there already, or its place is too far off.
PieceCache::Slot* PieceCache::free_slot(const Key& key, u32 hash) const {
  for (u32 at = hash & mask_, left = kLongestWalk; left--; at = (at + 1) & (mask_ + 1)) {
    if (!slots_[at].key.high) return slots_ + at;
    if (bare(slots_[at].key) == key) break;
  }
  return nullptr;
}

void PieceCache::make_room(size_t arena_words) {
  // Untouched pages count towards a limit on memory, so a few short texts do not map them all.
  if (arena_used_ + arena_words > arena_mapped_ && arena_mapped_ < arena_size_) {
    const bool is_first = arena_used_ + arena_words <= kFirstArenaWords;
    const size_t words = is_first ? std::min(kFirstArenaWords, arena_size_) : arena_size_;
    Pages larger(words * sizeof(u32));
    std::copy_n(arena(), arena_used_, reinterpret_cast<u32*>(larger.data()));
    arena_ = std::move(larger);
    arena_mapped_ = words;
  }
  const bool crowded = entries_ * 2 >= slot_count();
  if (!crowded && arena_used_ + arena_words <= arena_size_) return;
  const size_t slots = std::min(most_slots_, slot_count() * (slot_count() < (1 << 18) ? 4 : 2));
  const bool grows = crowded && slots > slot_count();
  // Both tables are in memory while the entries move. Where that does not fit, they are dropped.
  if (grows && bytes_used() + slots * sizeof(Slot) <= limit_ &&
      arena_used_ + arena_words <= arena_size_) {
    return resize(slots);
  }
  entries_ = arena_used_ = 0;
  if (grows) {
    Pages larger(slots * sizeof(Slot));
    adopt(larger, slots);
  } else {
    std::memset(static_cast<void*>(slots_), 0, slot_count() * sizeof(Slot));
  }
}

// Leaves the old table in `table`.
void PieceCache::adopt(Pages& table, size_t slots) {
  std::swap(table_, table);
  slots_ = reinterpret_cast<Slot*>(table_.data());
  mask_ = slots - 2;
}

void PieceCache::resize(size_t slots) {
  const std::span<const Slot> old_slots(slots_, slots_ ? slot_count() : 0);
  Pages table(slots * sizeof(Slot));
  adopt(table, slots);
  for (const Slot& slot : old_slots) {
    if (!slot.key.high) continue;
    if (Slot* free = free_slot(bare(slot.key), quick_hash(bare(slot.key)))) *free = slot;
  }
}

}  // namespace tokenloom
