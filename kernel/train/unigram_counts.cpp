#include "train/unigram_counts.h"

#include <cmath>

#include "encode/threads.h"

namespace tokenloom {
namespace {

// Every byte of a path is multiplied by this, which cancels out and keeps products in range.
constexpr double kLiftPerByte = 256;
// The chance of skipping a byte, so that a word that the pieces cannot spell still counts.
constexpr double kSkip = 1e-7 * kLiftPerByte;
constexpr size_t kWordsInRun = 1 << 12;

void count_word(const WordCounts::Word& word, const Trie& trie, const double* chances, double unit,
                u64* counts) {
  struct Edge {
    u32 id, end;
    double chance;
  };
  Edge edges[kLongestUnigramWord * (kLongestUnigramWord + 1) / 2];
  u32 first_edge[kLongestUnigramWord + 1], edge_count = 0;
  double forward[kLongestUnigramWord + 1] = {1}, backward[kLongestUnigramWord + 1];
  for (u32 at = 0; at < word.size; ++at) {
    first_edge[at] = edge_count;
    forward[at + 1] += forward[at] * kSkip;
    trie.each_prefix(word.data + at, word.size - at, [&](u32 size, u32 id) {
      edges[edge_count++] = {id, at + size, chances[id]};
      forward[at + size] += forward[at] * chances[id];
    });
  }
  const double scale = word.count * unit / forward[word.size];
  backward[word.size] = 1;
  for (u32 at = word.size; at-- > 0; edge_count = first_edge[at]) {
    double sum = kSkip * backward[at + 1];
    for (const Edge& edge : std::span(edges + first_edge[at], edges + edge_count)) {
      const double onward = edge.chance * backward[edge.end];
      counts[edge.id] += static_cast<std::int64_t>(forward[at] * onward * scale);
      sum += onward;
    }
    backward[at] = sum;
  }
}

}  // namespace

std::vector<double> expected_counts(const WordCounts& words,
                                    const std::vector<std::string_view>& pieces,
                                    const double* scores, size_t threads, const Call& call) {
  const std::vector<Trie::Unit> units = build_trie(pieces);
  const Trie trie(units.data());
  std::vector<double> chances(pieces.size());
  for (size_t i = 0; i < pieces.size(); ++i) {
    const double lift =
        std::log(kLiftPerByte) * std::min<size_t>(pieces[i].size(), kLongestUnigramWord);
    chances[i] = std::exp(std::min(scores[i], 0.0) + lift);
  }
  std::vector<WordCounts::Word> listed;
  listed.reserve(words.size());
  u64 total = 1;
  words.each([&](const WordCounts::Word& word) {
    if (word.size > kLongestUnigramWord) throw InputError("A word was not cut short for Unigram.");
    listed.push_back(word);
    total += word.count * word.size;
  });
  const double unit = std::ldexp(1, 62 - std::bit_width(total));
  const size_t runs = (listed.size() + kWordsInRun - 1) / kWordsInRun;
  std::vector<std::vector<u64>> counts(std::clamp<size_t>(threads, 1, runs + 1),
                                       std::vector<u64>(pieces.size()));
  share_runs(runs, counts.size(), call, [&](size_t thread, size_t run, const Call& own) {
    own.poll();
    for (size_t i = run * kWordsInRun; i < std::min(listed.size(), (run + 1) * kWordsInRun); ++i) {
      count_word(listed[i], trie, chances.data(), unit, counts[thread].data());
    }
  });
  std::vector<double> expected(pieces.size());
  for (size_t i = 0; i < pieces.size(); ++i) {
    u64 sum = 0;
    for (const auto& own : counts) sum += own[i];
    expected[i] = sum / unit;
  }
  return expected;
}

std::vector<Detour> find_detours(const std::vector<std::string_view>& pieces,
                                 const double* scores) {
  const std::vector<Trie::Unit> units = build_trie(pieces);
  const Trie trie(units.data());
  std::vector<Detour> detours, best;
  for (const std::string_view piece : pieces) {
    best.assign(piece.size() + 1, {-INFINITY, 0});
    best[0].score = 0;
    for (u32 at = 0; at < piece.size(); ++at) {
      trie.each_prefix(bytes_of(piece).data() + at, piece.size() - at, [&](u32 size, u32 id) {
        const double score = best[at].score + scores[id];
        if (size < piece.size() && score > best[at + size].score)
          best[at + size] = {score, best[at].length + 1};
      });
    }
    detours.push_back(best.back());
  }
  return detours;
}

}  // namespace tokenloom
