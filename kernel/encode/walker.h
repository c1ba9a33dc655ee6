// The one loop: takes a text through a pipeline, and leaves to a subclass what to do with words.
#pragma once

#include "encode/pipeline.h"
#include "encode/source.h"

namespace tokenloom {

// A token, and the characters of the caller's text that it stands for.
struct FixedToken {
  u32 id;
  Span span;
};

struct Call {
  bool post_process = false;
  bool parse_special = false;
  // Called every few milliseconds of work. It throws to stop the call.
  std::function<void()> poll;
  // In order. The text between them is encoded as it is between added tokens. Needs tracking.
  std::span<const FixedToken> fixed = {};
  // Where set, the text yields no id that is flagged here. It flags the control ids too.
  const u8* banned = nullptr;
};

// Holds working memory, so one thread uses it at a time.
class Walker {
 public:
  explicit Walker(const Pipeline& pipeline)
      : pipeline_(pipeline),
        normalizer_scratch_(pipeline.normalizers.size()),
        stage_scratch_(pipeline.stages.size()) {}
  virtual ~Walker() = default;

  // The text after the normalizers alone. It lasts until the next call.
  Text normalized(const Source& source);

 protected:
  void walk(const Source& source, const Call& call, bool tracking);
  void run_stages(u32 stage, Text text);

  virtual void on_added(u32 id, const Text& text) = 0;
  // By default there is no cache, and each piece goes on through the later stages.
  virtual void on_cached_pieces(const Text& text, const Pieces& pieces);
  virtual void on_word(const Text& word) = 0;

  // The tokens of what reaches the end of the pipeline. `word` becomes the text that their ends
  // count in.
  std::span<const Token> run_model(Text& word, Noise* noise = nullptr);

  // Whether the cached stage's pieces go straight to the model, so that run_model_on takes them.
  bool pieces_are_words() const {
    return pipeline_.cached_stage + 1 == pipeline_.stages.size() && !escaped_;
  }
  // Calls done(i, tokens) for each word, but with no tokens if they hold a control id.
  void run_model_on(std::span<const Text> words, Model::Done done);

  bool carry(std::span<const u32> ids, u32 size) {
    return pipeline_.model->carry(ids, size, model_scratch_);
  }

  // The cache knows nothing of what one call bans, or of the sum before a word.
  bool may_use_cache() const { return !call_->banned && !pipeline_.carries_score; }

  void merge_late(Buffer<u32>& ids, size_t first, u32 begin, std::span<const u32> phrase_ends) {
    pipeline_.superwords->merge(ids, first, begin, phrase_ends, {.pacer = &pacer_}, model_scratch_);
  }
  void spend(size_t bytes) { pacer_.spend(bytes); }

  const Pipeline& pipeline_;
  // The pipeline's, except while the words of a phrase are encoded.
  const Model* model_ = nullptr;
  u32 words_ = 0;
  // Set when a word's tokens depend on parse_special, and so must stay out of the cache.
  bool met_control_ = false;
  // The text holds bytes that are not UTF-8.
  bool escaped_ = false;

 private:
  void allow_growth() { growth_left_ = kFreeGrowth + kMostGrowth * input_.bytes.size(); }
  Text rewrite(const Rewriter& rewriter, const Text& text, Scratch& scratch);
  Text normalize(Text text);
  void run_raw(const Text& text);
  void run_segment(const Text& segment);
  void release_long_buffers();
  bool holds_control(std::span<const Token> tokens) const;
  bool holds_banned(std::span<const Token> tokens) const;

  const Call* call_ = nullptr;
  size_t growth_left_ = 0;
  Pacer pacer_;
  TextBuilder input_;
  Scratch word_scratch_;
  std::vector<Scratch> normalizer_scratch_, stage_scratch_;
  ModelScratch model_scratch_;
};

}  // namespace tokenloom
