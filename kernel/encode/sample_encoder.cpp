#include "encode/sample_encoder.h"

#include <deque>

#include "encode/threads.h"

namespace tokenloom {
namespace {

class SampleEncoder final : public Walker {
 public:
  SampleEncoder(const Pipeline& pipeline, const Sampling& sampling)
      : Walker(pipeline), noise(sampling.dropout, sampling.alpha) {
    const Section model = Section(pipeline.tables)["model"];
    if (model.has("unknown")) unknown_ = model.number("unknown");
  }

  void encode(const Source& source, const Call& call, Buffer<u32>& out) {
    out_ = &out;
    if (call.post_process && source.opens)
      out.append(pipeline_.opening.data(), pipeline_.opening.size());
    walk(source, call, false);
    if (call.post_process && source.closes)
      out.append(pipeline_.closing.data(), pipeline_.closing.size());
  }

  Noise noise;

 private:
  void on_added(u32 id, const Text&) override { out_->push(id); }

  // A character may be known only as part of a longer token. A sample that loses it by taking
  // that token apart gives way to the plain encoding.
  void on_word(const Text& text) override {
    const size_t first = out_->size();
    Text word{text.data, text.size}, again = word;
    const std::span<const Token> drawn = run_model(word, &noise);
    const u32 known = known_bytes(drawn, word);
    write(drawn);
    if (known == word.size) return;
    const std::span<const Token> plain = run_model(again);
    if (known_bytes(plain, again) <= known) return;
    out_->truncate(first);
    write(plain);
  }

  u32 known_bytes(std::span<const Token> tokens, const Text& word) const {
    u32 known = 0, start = 0;
    for (const Token& token : tokens) {
      const u32 end = std::min(token.end, word.size);
      if (token.id != unknown_) known += end - start;
      start = end;
    }
    return known;
  }

  void write(std::span<const Token> tokens) {
    for (const Token& token : tokens) out_->push(token.id);
  }

  u32 unknown_ = kNone;
  Buffer<u32>* out_ = nullptr;
};

}  // namespace

Batch sample_batch(const Pipeline& pipeline, std::span<const Source> sources,
                   const Sampling& sampling, size_t threads, const Call& call) {
  // For each source, the number of its text and its own among that text's parts.
  std::vector<std::pair<u64, u64>> places;
  u64 text = sampling.first, part = 0;
  for (const Source& source : sources) {
    places.emplace_back(text, part++);
    if (source.closes) ++text, part = 0;
  }
  const std::vector<size_t> runs = plan_runs(sources, std::max<size_t>(threads, 1));
  std::deque<SampleEncoder> encoders;
  do {
    encoders.emplace_back(pipeline, sampling);
  } while (encoders.size() < std::min(threads, runs.size() - 1));
  return join_encodings(sources, runs, encoders.size(), call,
                        [&](size_t thread, size_t i, const Call& own, Buffer<u32>& ids) {
                          SampleEncoder& encoder = encoders[thread];
                          encoder.noise.start(sampling.seed, places[i].first, places[i].second);
                          encoder.encode(sources[i], own, ids);
                        });
}

}  // namespace tokenloom
