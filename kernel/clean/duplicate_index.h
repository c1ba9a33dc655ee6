// The documents kept so far, and which of them a new one repeats.
#pragma once

#include <optional>

#include "clean/sketcher.h"
#include "core/memory.h"

namespace tokenloom {

using Digest = std::array<u64, 2>;

// Numbers filed under well-mixed keys. Several may share a key.
class KeyTable {
 public:
  KeyTable() { slots_.fill(64, {0, kNone}); }

  template <class Visit>
  void each(u32 key, Visit visit) const {
    for (size_t at = home(key); slots_[at].value != kNone; at = after(at)) {
      if (slots_[at].key == key) visit(slots_[at].value);
    }
  }
  void prefetch(u32 key) const { __builtin_prefetch(&slots_[home(key)]); }
  void add(u32 key, u32 value);

 private:
  struct Slot {
    u32 key;
    u32 value;
  };

  size_t home(u32 key) const { return key * u64{slots_.size()} >> 32; }
  size_t after(size_t at) const { return at + 1 == slots_.size() ? 0 : at + 1; }
  void place(Slot slot);

  Buffer<Slot> slots_;
  size_t used_ = 0;
};

class DuplicateIndex {
 public:
  struct Repeat {
    // The number of the survivor, among all documents judged.
    u64 of;
    bool exact;
  };

  explicit DuplicateIndex(double similarity);

  // Keeps the document unless it repeats a kept one. Without `minhash`, only exact copies count.
  std::optional<Repeat> judge(const Digest& digest, const MinHash* minhash);

  // Keeps the document unjudged, in the tables whose bits are set: the bands', then the digests'.
  void admit(const Digest& digest, const MinHash* minhash, u32 tables);

  // Visits the number of each document that a table has under `key`.
  template <class Visit>
  void filed(u32 table, u32 key, Visit visit) const {
    (table < kBands ? by_band_[table] : by_digest_).each(key, [&](u32 kept) {
      visit(kept_[kept].number);
    });
  }

 private:
  struct Kept {
    Digest digest;
    u64 number;
  };

  bool similar(const Sketch& a, const Sketch& b) const;
  u32 copy_of(const Digest& digest) const;
  void keep(const Digest& digest, const MinHash* minhash, u64 number, u32 tables);

  u32 most_differing_bins_;
  u64 judged_ = 0;
  Buffer<Kept> kept_;
  Buffer<Sketch> sketches_;
  KeyTable by_digest_;
  std::array<KeyTable, kBands> by_band_;
};

}  // namespace tokenloom
