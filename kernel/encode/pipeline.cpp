#include "encode/pipeline.h"

#include "normalize/rewriters.h"
#include "split/pre_tokenizers.h"

namespace tokenloom {
namespace {

std::unique_ptr<Rewriter> make_rewriter(const Section& section, const HostFinder& host) {
  const std::string_view kind = section.text("kind");
  if (kind == "mapping") return make_mapping(section);
  if (kind == "unicode form") return make_unicode_form(section);
  if (kind == "grapheme map") return make_grapheme_map(section);
  if (kind == "sentencepiece") return make_sentencepiece_normalizer(section);
  if (kind == "prefix") return make_prefix(section);
  if (kind == "strip") return make_strip(section);
  if (kind == "replace") return make_replace(section, host);
  section.require(kind == "spell bytes", "kind");
  return make_byte_spelling();
}

Stage make_plain_stage(const Section& section, const HostFinder& host) {
  const std::string_view kind = section.text("kind");
  if (kind == "words") return {make_word_pre_tokenizer(section), nullptr};
  if (kind == "runs") return {make_run_pre_tokenizer(section), nullptr};
  if (kind == "matches") return {make_match_pre_tokenizer(section, host), nullptr};
  if (kind == "scripts") return {make_script_pre_tokenizer(section), nullptr};
  if (kind == "length") return {make_length_pre_tokenizer(section), nullptr};
  // The other rewriters may give a character an empty origin, which the cache cannot hold.
  section.require(
      kind == "prefix" || kind == "spell bytes" || (kind == "mapping" && !section.has("reorders")),
      "kind");
  return {nullptr, make_rewriter(section, host), section.has("first_only")};
}

Stage make_stage(const Section& section, const HostFinder& host) {
  Stage stage = make_plain_stage(section, host);
  if (stage.pre_tokenizer && section["passed"].has("count"))
    stage.pre_tokenizer =
        make_passing_pre_tokenizer(section["passed"], std::move(stage.pre_tokenizer));
  return stage;
}

std::unique_ptr<Model> make_model(const Section& section, u32 id_limit) {
  const std::string_view kind = section.text("kind");
  if (kind == "bpe") return make_bpe(section, id_limit);
  if (kind == "unigram") return make_unigram(section, id_limit);
  if (kind == "wordpiece") return make_wordpiece(section, id_limit);
  section.require(kind == "word level", "kind");
  return make_word_level(section, id_limit);
}

}  // namespace

Pipeline::Pipeline(Tables compiled, const HostFinder& host) : tables(std::move(compiled)) {
  const Section root(tables);
  id_limit = root.number("id_limit");
  root.require(id_limit < 1 << 22, "id_limit");
  control = root.array<u8>("control", id_limit);
  model_has_control = root.flag("model_has_control");
  if (root["raw_tokens"].has("trie")) raw_tokens.emplace(root["raw_tokens"], id_limit);
  if (root["normalized_tokens"].has("trie")) {
    normalized_tokens.emplace(root["normalized_tokens"], id_limit);
  }
  for (u32 i = 0; root["normalizers"][i].has("kind"); ++i) {
    normalizers.push_back(make_rewriter(root["normalizers"][i], host));
  }
  for (u32 i = 0; root["stages"][i].has("kind"); ++i) {
    stages.push_back(make_stage(root["stages"][i], host));
  }
  model = make_model(root["model"], id_limit);
  cached_stage = root.number("cached_stage");
  root.require(
      cached_stage == kNone || (cached_stage < stages.size() && stages[cached_stage].pre_tokenizer),
      "cached_stage");
  word_stage = root.number("word_stage");
  root.require(word_stage <= stages.size(), "word_stage");
  keeps_bytes = root.flag("keeps_bytes");
  model_reads_bytes = root["model"].has("byte_ids");
  model_drops_bytes =
      model_reads_bytes && std::ranges::count(root["model"].array<u32>("byte_ids"), kNone);
  carries_score = root["model"].has("carries_score");
  needs_origin = root.flag("needs_origin");
  if (root["superwords"].has("parts")) {
    root.require(cached_stage + size_t{1} == stages.size(), "cached_stage");
    superwords = std::make_unique<Superwords>(root["superwords"], root["model"], id_limit);
  }
  const Section cached = superwords ? root["superwords"]["early"] : root["model"];
  if (cached.has("seeds") && cached_stage + 1 == stages.size()) {
    seeds = cached.array<Key>("seeds");
    root.require(seeds.size() <= id_limit, "seeds");
  }
  opening = root.array<u32>("opening");
  closing = root.array<u32>("closing");
  const auto is_known = [&](u32 id) { return id < id_limit; };
  root.require(std::ranges::all_of(opening, is_known), "opening");
  root.require(std::ranges::all_of(closing, is_known), "closing");
}

}  // namespace tokenloom
