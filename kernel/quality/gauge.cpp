#include "quality/gauge.h"

namespace tokenloom {
namespace {

template <class Unit>
void trim(const u16* traits, const Unit*& start, const Unit*& end) {
  while (start < end && traits[*start] & Trait::kSpace) ++start;
  while (start < end && traits[end[-1]] & Trait::kSpace) --end;
}

// The size of the one that ends at `end`, or 0.
template <class Unit>
u32 ellipsis_before(const Unit* start, const Unit* end) {
  if (end > start && static_cast<u32>(end[-1]) == U'…') return 1;
  return end - start >= 3 && end[-1] == '.' && end[-2] == '.' && end[-3] == '.' ? 3 : 0;
}

}  // namespace

void Gauge::Tally::clear(size_t most) {
  counts_.assign(std::bit_ceil(2 * most + 1), 0);
  if (hashes_.size() < counts_.size()) hashes_.resize(counts_.size());
}

u32 Gauge::Tally::add(u64 hash) {
  const u32 mask = counts_.size() - 1;
  u32 slot = hash >> 32 & mask;
  while (counts_[slot] && hashes_[slot] != hash) slot = (slot + 1) & mask;
  hashes_[slot] = hash;
  ++counts_[slot];
  return slot;
}

template <class Unit>
Measures Gauge::measure(const Unit* text, size_t count) {
  Measures measures{.characters = static_cast<u32>(std::min(count, kMostCharacters))};
  const Unit* end = text + measures.characters;
  count_words(text, end, measures);
  count_runs(measures);
  count_lines(text, end, measures);
  measures.filled_lines = count_blocks(text, end, 1, measures.lines + 1);
  trim(traits_, text, end);
  measures.paragraphs = count_blocks(text, end, 2, measures.lines + 1);
  return measures;
}

template Measures Gauge::measure(const u8*, size_t);
template Measures Gauge::measure(const u16*, size_t);
template Measures Gauge::measure(const u32*, size_t);

template <class Unit>
void Gauge::count_words(const Unit* text, const Unit* end, Measures& measures) {
  tokens_.clear();
  before_.assign(1, 0);
  u32 met = 0;
  const auto take = [&](const Unit* start, const Unit* stop) {
    const u64 hash = hash_units(start, stop);
    tokens_.push_back(hash);
    before_.push_back(before_.back() + (stop - start));
    u16 all = Trait::kPunctuation, any = 0;
    for (const Unit* at = start; at < stop; ++at) all &= traits_[*at], any |= traits_[*at];
    measures.words += !all;
    measures.word_characters += all ? 0 : stop - start;
    if (!(any & Trait::kLetter)) return;
    const u32 bits = lexicon_.bits_of(hash);
    met |= bits;
    measures.common += (bits & kCommon) != 0;
    measures.lettered += 1;
    measures.capitalized += (any & Trait::kCapital) != 0;
    measures.beyond_ascii += (any & Trait::kBeyondAscii) != 0;
  };
  WordSplitter<Unit, decltype(take)>(traits_, lexicon_, take).split(text, end);
  measures.tokens = tokens_.size();
  measures.stop_words = std::popcount(met / kFirstStopWord);
}

template <class Unit>
void Gauge::count_lines(const Unit* text, const Unit* end, Measures& measures) const {
  measures.hashes = std::count(text, end, '#');
  for (const Unit* at = end; at > text;) {
    const u32 size = ellipsis_before(text, at);
    measures.ellipses += size > 0;
    at -= std::max(size, 1u);
  }
  while (text < end) {
    const Unit *start = text, *stop = std::find(text, end, '\n');
    text = stop + (stop < end);
    trim(traits_, start, stop);
    measures.lines += 1;
    measures.bullet_lines += start < stop && traits_[*start] & Trait::kBullet;
    measures.ellipsis_lines += ellipsis_before(start, stop) > 0;
  }
}

// Blocks lie between runs of at least `breaks` line breaks. There are at `most` so many.
template <class Unit>
Repeats Gauge::count_blocks(const Unit* text, const Unit* end, size_t breaks, size_t most) {
  Repeats repeats{};
  tally_.clear(most);
  while (true) {
    const Unit* stop = std::search_n(text, end, breaks, '\n');
    const bool is_repeat = tally_.count(tally_.add(hash_units(text, stop))) > 1;
    repeats.all += 1;
    repeats.repeated += is_repeat;
    repeats.characters += is_repeat * (stop - text);
    if (stop == end) return repeats;
    text = std::find_if(stop, end, [](Unit unit) { return unit != '\n'; });
  }
}

// A run can repeat only if it does without its last token, so few are left after the first round.
void Gauge::count_runs(Measures& measures) {
  const u32 tokens = tokens_.size();
  runs_.resize(tokens);
  for (u32 start = 0; start < tokens; ++start) runs_[start] = {tokens_[start], start, 0};
  for (u32 size = 2; size <= std::min(kLongestRun, tokens); ++size) {
    const auto characters = [&](u32 start) { return before_[start + size] - before_[start]; };
    if (!runs_.empty() && runs_.back().start + size > tokens) runs_.pop_back();
    tally_.clear(runs_.size());
    for (Run& run : runs_) {
      run.hash = mix(run.hash, tokens_[run.start + size - 1]);
      run.slot = tally_.add(run.hash);
    }
    std::erase_if(runs_, [&](const Run& run) { return tally_.count(run.slot) == 1; });

    // Of runs that are equally common, the first counts. It has spaces between its tokens.
    u32 most = 1, first = 0;
    for (const Run& run : runs_) {
      if (tally_.count(run.slot) > most) most = tally_.count(run.slot), first = run.start;
    }
    measures.commonest[size - 2] = std::min<u64>(u64{most} * (characters(first) + size - 1), kNone);

    // A count of 0 now marks a run that has been met. Those that start inside a repeat are not.
    u32 next = 0;
    for (const Run& run : runs_) {
      if (run.start < next || std::exchange(tally_.count(run.slot), 0)) continue;
      measures.repeated[size - 2] += characters(run.start);
      next = run.start + size;
    }
  }
}

}  // namespace tokenloom
