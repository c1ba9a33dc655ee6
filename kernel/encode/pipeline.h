// A compiled tokenizer. It never changes, so any number of threads may run it.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "core/hash.h"
#include "core/stage.h"
#include "models/model.h"
#include "models/superwords.h"
#include "split/added_tokens.h"
#include "split/finder.h"

namespace tokenloom {

// Either splits or rewrites.
struct Stage {
  std::unique_ptr<PreTokenizer> pre_tokenizer;
  std::unique_ptr<Rewriter> rewriter;
  // Rewrites only what starts the caller's text.
  bool first_only = false;
};

struct Pipeline {
  Pipeline(Tables compiled, const HostFinder& host);

  Tables tables;
  u32 id_limit;
  // A flag for each id that text may yield only on request.
  const u8* control;
  // Whether the model's own vocabulary holds any such id.
  bool model_has_control;

  std::optional<AddedTokens> raw_tokens;
  std::vector<std::unique_ptr<Rewriter>> normalizers;
  std::optional<AddedTokens> normalized_tokens;
  std::vector<Stage> stages;
  std::unique_ptr<Model> model;
  // If set, the last stage gives phrases, and the cache of ids holds their words' early tokens.
  std::unique_ptr<Superwords> superwords;

  // The pre-tokenizer whose pieces the cache holds, or kNone. Later stages run only on a miss.
  u32 cached_stage;
  // What enters this stage is a word. Any later stage only cuts it where the ids cannot change.
  u32 word_stage;
  // Invalid bytes are escaped instead of replaced.
  bool keeps_bytes;
  // The model reads bytes, and not the byte-level alphabet.
  bool model_reads_bytes;
  bool model_drops_bytes;
  // A word's ids can depend on the sum of scores before it. See ModelScratch::carried.
  bool carries_score;
  // The ids themselves depend on where text came from.
  bool needs_origin;

  // For each id, the key of a piece that is just that token, or zeros. Caches start with these.
  std::span<const Key> seeds;

  // What the post-processor puts around one text.
  std::span<const u32> opening, closing;
};

}  // namespace tokenloom
