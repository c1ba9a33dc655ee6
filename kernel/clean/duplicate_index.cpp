#include "clean/duplicate_index.h"

namespace tokenloom {
namespace {

// Boilerplate gives one band to any number of documents. Only the first few are filed under it, and
// the others are found by the bands that their own text decides.
constexpr u32 kMostPerBand = 4;

// Beyond this, a table would have more slots than a key can name.
constexpr size_t kMostKept = size_t{1} << 31;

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

std::optional<DuplicateIndex::Repeat> DuplicateIndex::judge(const Digest& digest,
                                                            const MinHash* minhash) {
  const u64 number = judged_++;
  const u32 bands = minhash && minhash->bands[0] ? kBands : 0;
  for (u32 band = 0; band < bands; ++band) by_band_[band].prefetch(minhash->bands[band]);

  u32 earliest = kNone;
  by_digest_.each(digest[0], [&](u32 other) {
    if (kept_[other].digest == digest) earliest = other;
  });
  if (earliest != kNone) return Repeat{kept_[earliest].number, true};

  std::array<u32, kBands> filed{};
  for (u32 band = 0; band < bands; ++band) {
    by_band_[band].each(minhash->bands[band], [&](u32 other) {
      ++filed[band];
      if (other < earliest && similar(sketches_[other], minhash->sketch)) earliest = other;
    });
  }
  if (earliest != kNone) return Repeat{kept_[earliest].number, false};

  if (kept_.size() == kMostKept) {
    throw InputError(
        "Duplicates can be sought among 2,147,483,648 distinct documents at most. "
        "Divide the corpus, for example by language.");
  }
  by_digest_.add(digest[0], kept_.size());
  for (u32 band = 0; band < bands; ++band) {
    if (filed[band] < kMostPerBand) by_band_[band].add(minhash->bands[band], kept_.size());
  }
  if (minhash) sketches_.push(minhash->sketch);
  kept_.push({digest, number});
  return std::nullopt;
}

}  // namespace tokenloom
