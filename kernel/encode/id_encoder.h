// Text to ids, or only to their count.
#pragma once

#include "encode/piece_cache.h"
#include "encode/walker.h"

namespace tokenloom {

class IdEncoder final : public Walker {
 public:
  IdEncoder(const Pipeline& pipeline, size_t cache_limit)
      : Walker(pipeline), cache_(cache_limit, pipeline.id_limit <= 1 << 16) {}

  // Appends the ids to `out`.
  void encode(const Source& source, const Call& call, Buffer<u32>& out);
  u64 count(const Source& source, const Call& call);

  const PieceCache& cache() const { return cache_; }

  // For callers to encode into, so that a short call allocates nothing.
  Buffer<u32> spare;

 private:
  void on_added(u32 id, const Text&) override { out_->push(id); }
  void on_cached_pieces(const Text& text, const Pieces& pieces) override;
  void on_word(const Text& word) override;

  template <bool kNarrow>
  void look_up(const Text& text, const Pieces& pieces);
  void resolve(const Text& piece, const Key& key, u32 hash);

  PieceCache cache_;
  Buffer<u32>* out_ = nullptr;
  // While counting, ids are added up here and dropped as they come.
  u64* dropped_ = nullptr;
};

}  // namespace tokenloom
