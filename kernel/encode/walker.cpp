#include "encode/walker.h"

#include "normalize/rewriters.h"

namespace tokenloom {
namespace {

constexpr size_t kLongText = 1 << 16;

}  // namespace

void Walker::walk(const Source& source, const Call& call, bool tracking) {
  call_ = &call;
  model_ = pipeline_.model.get();
  pacer_.start(call.poll);
  words_ = 0;
  met_control_ = false;
  escaped_ = read_source(source, tracking || pipeline_.needs_origin, pipeline_.keeps_bytes, input_);
  const Text text = input_.text();
  allow_growth();
  u32 done = 0;
  for (const FixedToken& token : call.fixed) {
    u32 start = done;
    while (start < text.size && text.origin[start].start < token.span.start) ++start;
    u32 end = start;
    while (end < text.size && text.origin[end].start < token.span.end) ++end;
    if (start == end) throw InputError("A fixed token is out of place.");
    run_raw(text.slice(done, start));
    ++words_, on_added(token.id, text.slice(start, end));
    done = end;
  }
  run_raw(text.slice(done, text.size));
  pacer_.spend(64 + size_t{text.size});
  if (text.size > kLongText) release_long_buffers();
}

Text Walker::normalized(const Source& source) {
  read_source(source, false, false, input_);
  allow_growth();
  return normalize(input_.text());
}

Text Walker::rewrite(const Rewriter& rewriter, const Text& text, Scratch& scratch) {
  const size_t most = scratch.built.most_bytes = text.size + growth_left_;
  const Text result = rewriter.rewrite(text, scratch);
  if (result.size > most) refuse_growth();
  growth_left_ = std::min(growth_left_, most - result.size);
  return result;
}

Text Walker::normalize(Text text) {
  const u32 start = text.size ? text.origin_at(0).start : 0;
  for (size_t i = 0; i < pipeline_.normalizers.size() && text.size; ++i) {
    normalizer_scratch_[i].outset = {start, start};
    text = rewrite(*pipeline_.normalizers[i], text, normalizer_scratch_[i]);
  }
  return text;
}

inline void Walker::run_raw(const Text& text) {
  const auto& tokens = pipeline_.raw_tokens;
  if (!tokens || !tokens->may_match(call_->parse_special)) return run_segment(text);
  tokens->split(
      text, call_->parse_special, call_->banned, [&](const Text& gap) { run_segment(gap); },
      [&](u32 id, const Text& found) { ++words_, on_added(id, found); });
}

void Walker::run_segment(const Text& segment) {
  const Text text = normalize(segment);
  const auto& tokens = pipeline_.normalized_tokens;
  if (!tokens || !tokens->may_match(call_->parse_special)) return run_stages(0, text);
  tokens->split(
      text, call_->parse_special, call_->banned, [&](const Text& gap) { run_stages(0, gap); },
      [&](u32 id, const Text& found) { ++words_, on_added(id, found); });
}

void Walker::run_stages(u32 number, Text text) {
  for (; text.size; ++number) {
    if (number == pipeline_.word_stage) ++words_, model_scratch_.carried = 0;
    if (number == pipeline_.stages.size()) return on_word(text);
    const Stage& stage = pipeline_.stages[number];
    if (stage.rewriter) {
      const bool first = text.origin ? text.origin->start == 0 : text.data == input_.bytes.data();
      if (first || !stage.first_only) text = rewrite(*stage.rewriter, text, stage_scratch_[number]);
      continue;
    }
    return stage.pre_tokenizer->split(text, stage_scratch_[number], [&](const Pieces& pieces) {
      pacer_.spend(pieces.ends[pieces.count - 1] - pieces.begins[0]);
      if (number == pipeline_.cached_stage) return on_cached_pieces(text, pieces);
      for (u32 i = 0; i < pieces.count; ++i) {
        run_stages(number + 1, text.slice(pieces.begins[i], pieces.ends[i]));
      }
    });
  }
}

void Walker::on_cached_pieces(const Text& text, const Pieces& pieces) {
  for (u32 i = 0; i < pieces.count; ++i) {
    run_stages(pipeline_.cached_stage + 1, text.slice(pieces.begins[i], pieces.ends[i]));
  }
}

std::span<const Token> Walker::run_model(Text& word, Noise* noise) {
  Request request{.pacer = &pacer_, .noise = noise};
  if (pipeline_.model_reads_bytes) {
    if (escaped_) word = unescape(word, word_scratch_.spare);
    request.raw_bytes = escaped_;
    request.byte_level_ends = pipeline_.model_drops_bytes && word.origin;
  }
  Buffer<Token>& tokens = model_scratch_.tokens;
  tokens.clear();
  const float carried = model_scratch_.carried;
  model_->encode(word, request, model_scratch_);
  if (holds_banned(tokens) || holds_control(tokens)) {
    met_control_ = true;
    if (!call_->parse_special) {
      request.banned = call_->banned ? call_->banned : pipeline_.control;
      tokens.clear();
      model_scratch_.carried = carried;
      model_->encode(word, request, model_scratch_);
    }
  }
  if (request.byte_level_ends) word = to_byte_level(word, word_scratch_.built);
  pacer_.spend(word.size);
  return tokens;
}

void Walker::run_model_on(std::span<const Text> words, Model::Done done) {
  model_->encode_many(words, model_scratch_, [&](size_t i, std::span<const Token> tokens) {
    done(i, tokens.first(holds_control(tokens) ? 0 : tokens.size()));
  });
}

bool Walker::holds_control(std::span<const Token> tokens) const {
  return pipeline_.model_has_control && std::ranges::any_of(tokens, [&](const Token& token) {
           return pipeline_.control[token.id];
         });
}

bool Walker::holds_banned(std::span<const Token> tokens) const {
  return call_->banned &&
         std::ranges::any_of(tokens, [&](const Token& token) { return call_->banned[token.id]; });
}

void Walker::release_long_buffers() {
  input_.reset();
  word_scratch_.reset();
  model_scratch_.reset();
  for (Scratch& scratch : normalizer_scratch_) scratch.reset();
  for (Scratch& scratch : stage_scratch_) scratch.reset();
}

}  // namespace tokenloom
