#include "clean/duplicate_index.h"

namespace tokenloom {
namespace {

// Boilerplate gives one band to any number of documents. Only the first few are filed under it, and
// the others are found by the bands that their own text decides. So a document costs at most 64
// comparisons, however many others share its boilerplate.
constexpr u32 kMostPerBand = 4;

// Beyond this, a table would have more slots than a key can name.
constexpr size_t kMostKept = size_t{1} << 31;

constexpr u32 kDigests = 1 << kBands;

u32 bands_of(const MinHash* minhash) { return minhash && minhash->bands[0] ? kBands : 0; }

}  // namespace

void KeyTable::add(u32 key, u32 value) {
  if (++used_ * 5 > slots_.size() * 4) {
    const Buffer<Slot> old = std::move(slots_);
    slots_.fill(old.size() + old.size() / 2, {0, kNone});
    for (const Slot& slot : old) {
      if (slot.value != kNone) place(slot);
    }
  }
  place({key, value});
}

void KeyTable::place(Slot slot) {
  size_t at = home(slot.key);
  while (slots_[at].value != kNone) at = after(at);
  slots_[at] = slot;
}

// Two different hashes still agree in their four bits one time in 16.
DuplicateIndex::DuplicateIndex(double similarity)
    : most_differing_bins_(static_cast<u32>((1 - similarity) * (kBins * 15 / 16) + 1e-9)) {}

bool DuplicateIndex::similar(const Sketch& a, const Sketch& b) const {
  u32 differing = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    u64 bits = a[i] ^ b[i];
    bits |= bits >> 2;
    differing += std::popcount((bits | bits >> 1) & 0x1111111111111111);
  }
  return differing <= most_differing_bins_;
}

u32 DuplicateIndex::copy_of(const Digest& digest) const {
  u32 copy = kNone;
  by_digest_.each(digest[0], [&](u32 other) {
    if (kept_[other].digest == digest) copy = other;
  });
  return copy;
}

std::optional<DuplicateIndex::Repeat> DuplicateIndex::judge(const Digest& digest,
                                                            const MinHash* minhash) {
  const u64 number = judged_++;
  const u32 bands = bands_of(minhash);
  for (u32 band = 0; band < bands; ++band) by_band_[band].prefetch(minhash->bands[band]);

  u32 earliest = copy_of(digest), tables = kDigests;
  if (earliest != kNone) return Repeat{kept_[earliest].number, true};

  for (u32 band = 0; band < bands; ++band) {
    u32 filed = 0;
    by_band_[band].each(minhash->bands[band], [&](u32 other) {
      ++filed;
      if (other < earliest && similar(sketches_[other], minhash->sketch)) earliest = other;
    });
    tables |= u32{filed < kMostPerBand} << band;
  }
  if (earliest != kNone) return Repeat{kept_[earliest].number, false};
  keep(digest, minhash, number, tables);
  return std::nullopt;
}

void DuplicateIndex::admit(const Digest& digest, const MinHash* minhash, u32 tables) {
  u32 open = copy_of(digest) == kNone ? kDigests : 0;
  for (u32 band = 0; band < bands_of(minhash); ++band) {
    u32 filed = 0;
    by_band_[band].each(minhash->bands[band], [&](u32) { ++filed; });
    open |= u32{filed < kMostPerBand} << band;
  }
  keep(digest, minhash, judged_++, tables & open);
}

void DuplicateIndex::keep(const Digest& digest, const MinHash* minhash, u64 number, u32 tables) {
  if (kept_.size() == kMostKept) {
    throw InputError(
        "Duplicates can be sought among 2,147,483,648 distinct documents at most in one reading. "
        "Save the corpus to files, or divide it, for example by language.");
  }
  if (tables & kDigests) by_digest_.add(digest[0], kept_.size());
  for (u32 band = 0; band < kBands; ++band) {
    if (tables >> band & 1) by_band_[band].add(minhash->bands[band], kept_.size());
  }
  if (minhash) sketches_.push(minhash->sketch);
  kept_.push({digest, number});
}

}  // namespace tokenloom
