// Takes out of phrases the words that may earn no token.
#pragma once

#include "encode/walker.h"
#include "train/word_counts.h"

namespace tokenloom {

// The runs of `known` words in the phrases, which the pipeline cuts into words and leaves as they
// are.
inline WordCounts runs_of_known(const WordCounts& phrases, const Pipeline& pipeline,
                                const WordCounts& known) {
  struct Cutter final : Walker {
    Cutter(const Pipeline& pipeline, const WordCounts& words) : Walker(pipeline), known(words) {}

    void cut(const WordCounts::Word& phrase) {
      count = phrase.count;
      walk({phrase.data, phrase.size, Source::kBytes}, call, false);
      finish();
    }
    void on_added(u32, const Text&) override {}
    void on_word(const Text& word) override {
      known.count_of({word.data, word.size, 0}) ? run.append(word.data, word.size) : finish();
    }
    void finish() {
      const WordCounts::Word whole{run.data(), static_cast<u32>(run.size()), count};
      if (whole.size) runs.add({&whole, 1});
      run.clear();
    }

    const WordCounts& known;
    const Call call;
    WordCounts runs;
    Buffer<u8> run;
    u64 count = 0;
  } cutter(pipeline, known);
  phrases.each([&](const WordCounts::Word& phrase) { cutter.cut(phrase); });
  return std::move(cutter.runs);
}

}  // namespace tokenloom
