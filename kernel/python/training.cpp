// Training's door to Python. One caller uses each of these objects at a time.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <deque>
#include <unordered_map>

#include "encode/threads.h"
#include "python/bridge.h"
#include "train/bpe_trainer.h"
#include "train/known_runs.h"
#include "train/unigram_counts.h"
#include "train/unigram_seeds.h"
#include "train/word_counter.h"

namespace tokenloom {
namespace {

using Scores = nb::ndarray<const double, nb::ndim<1>, nb::c_contig>;

// A pipeline that cuts text into words, and whose model gives each word its first symbols.
struct WordReader {
  std::shared_ptr<const Pipeline> pipeline;
};

// `times` is empty, or says how often each text occurs.
void count_texts(WordCounts& counts, const WordReader& reader, const nb::tuple& texts,
                 const std::vector<u64>& times, u32 longest_word, size_t threads) {
  const std::vector<Source> sources = sources_of(texts);
  if (longest_word < 4 || (!times.empty() && times.size() != sources.size())) {
    throw InputError("Give a count for each text, and a longest word of 4 bytes or more.");
  }
  const std::vector<size_t> runs = plan_runs(sources, std::max<size_t>(threads, 1));
  threads = std::max<size_t>(1, std::min(threads, runs.size() - 1));
  const Call call{false, false, signal_poller()};
  nb::gil_scoped_release unlocked;
  std::deque<WordCounts> others(threads - 1);
  std::deque<WordCounter> counters;
  size_t characters = 0;
  for (const Source& source : sources) characters += source.count;
  for (size_t thread = 0; thread < threads; ++thread) {
    counters.emplace_back(*reader.pipeline, longest_word, characters / threads,
                          thread ? others[thread - 1] : counts);
  }
  share_runs(runs.size() - 1, threads, call, [&](size_t thread, size_t run, const Call& own) {
    for (size_t i = runs[run]; i < runs[run + 1]; ++i) {
      counters[thread].count(sources[i], times.empty() ? 1 : times[i], own);
    }
  });
  for (WordCounter& counter : counters) counter.finish();
  for (const WordCounts& other : others) counts.absorb(other, 1);
}

// Each character, whether it follows another, whether it ends its word, and how often it does so.
std::vector<std::tuple<u32, bool, bool, u64>> count_characters(const WordCounts& counts) {
  std::unordered_map<u32, u64> seen;
  counts.each([&](const WordCounts::Word& word) {
    for (u32 at = 0, width; at < word.size; at += width) {
      const Char next = read_char(word.data + at);
      width = next.width;
      seen[next.code << 2 | (at > 0) << 1 | (at + width == word.size)] += word.count;
    }
  });
  std::vector<std::tuple<u32, bool, bool, u64>> characters;
  for (const auto& [key, count] : seen) characters.emplace_back(key >> 2, key & 2, key & 1, count);
  std::ranges::sort(characters);
  return characters;
}

nb::list commonest_words(const WordCounts& counts, size_t most) {
  std::vector<std::pair<u64, std::string_view>> words;
  counts.each([&](const WordCounts::Word& word) {
    words.emplace_back(~word.count, Text{word.data, word.size}.view());
  });
  most = std::min(most, words.size());
  std::ranges::partial_sort(words, words.begin() + most);
  nb::list commonest;
  for (const auto& [inverted, text] : std::span(words).first(most)) {
    commonest.append(nb::make_tuple(nb::bytes(text.data(), text.size()), ~inverted));
  }
  return commonest;
}

// For a pickle: each word's count, its size and its bytes.
nb::bytes pack_words(const WordCounts& counts) {
  std::string packed;
  counts.each([&](const WordCounts::Word& word) {
    packed.append(reinterpret_cast<const char*>(&word.count), sizeof word.count);
    packed.append(reinterpret_cast<const char*>(&word.size), sizeof word.size);
    packed.append(Text{word.data, word.size}.view());
  });
  return nb::bytes(packed.data(), packed.size());
}

void unpack_words(WordCounts* self, const nb::bytes& packed) {
  constexpr size_t header = sizeof(u64) + sizeof(u32);
  const size_t size = packed.size();
  std::vector<u8> padded(size + kPadding);
  std::memcpy(padded.data(), packed.data(), size);
  WordCounts counts;
  for (size_t at = 0; at < size;) {
    const u8* start = padded.data() + at;
    const WordCounts::Word word{start + header, load<u32>(start + sizeof(u64)), load<u64>(start)};
    if ((at += header + word.size) > size) throw InputError("The word counts are cut short.");
    counts.add({&word, 1});
  }
  new (self) WordCounts(std::move(counts));
}

using Merged = std::tuple<u32, u32, u64>;

std::vector<Merged> run_merges(BpeTrainer& trainer, u32 product, u32 most, u32 longest) {
  const std::function<void()> poll = signal_poller();
  nb::gil_scoped_release unlocked;
  std::vector<Merged> made;
  for (const auto [left, right, count] : trainer.run(product, most, longest, poll))
    made.emplace_back(left, right, count);
  return made;
}

const double* one_for_each(const Scores& scores, const std::vector<nb::bytes>& pieces) {
  if (scores.size() != pieces.size()) throw InputError("Give one score for each piece.");
  return scores.data();
}

void bind_unigram(nb::module_& module) {
  module.attr("LONGEST_UNIGRAM_WORD") = kLongestUnigramWord;
  module.def("find_seeds", [](const WordCounts& words, size_t most, u32 longest) {
    std::vector<std::pair<std::string, u64>> seeds;
    {
      nb::gil_scoped_release unlocked;
      seeds = find_seeds(words, most, longest);
    }
    nb::list found;
    for (const auto& [text, count] : seeds)
      found.append(nb::make_tuple(nb::bytes(text.data(), text.size()), count));
    return found;
  });
  module.def("expected_counts", [](const WordCounts& words, const std::vector<nb::bytes>& pieces,
                                   const Scores& scores, size_t threads) {
    const double* checked = one_for_each(scores, pieces);
    const std::vector<std::string_view> views = views_of(pieces);
    const Call call{false, false, signal_poller()};
    std::vector<double> counts;
    {
      nb::gil_scoped_release unlocked;
      counts = expected_counts(words, views, checked, threads, call);
    }
    return bytes_from(counts);
  });
  module.def("find_detours", [](const std::vector<nb::bytes>& pieces, const Scores& scores) {
    return bytes_from(find_detours(views_of(pieces), one_for_each(scores, pieces)));
  });
}

}  // namespace

void bind_training(nb::module_& module) {
  using Unlocked = nb::call_guard<nb::gil_scoped_release>;
  nb::class_<WordReader>(module, "WordReader")
      .def("__init__", [](WordReader* self, nb::dict tables, nb::object host) {
        new (self) WordReader{make_pipeline(tables, host)};
      });
  nb::class_<WordCounts>(module, "WordCounts")
      .def(nb::init<>())
      .def("add", count_texts)
      .def("absorb", &WordCounts::absorb, Unlocked())
      .def("shrink", &WordCounts::shrink, Unlocked())
      .def("thin", &WordCounts::thin, Unlocked())
      .def("drop_bursts", &WordCounts::drop_bursts, Unlocked())
      .def(
          "cut_at_unknown",
          [](WordCounts& phrases, const WordReader& reader, const WordCounts& known) {
            phrases = runs_of_known(phrases, *reader.pipeline, known);
          },
          Unlocked())
      .def("clear", [](WordCounts& counts) { counts = {}; })
      .def("characters", count_characters)
      .def("commonest", commonest_words)
      .def("__getstate__", pack_words)
      .def("__setstate__", unpack_words)
      .def("__len__", &WordCounts::size)
      .def_prop_ro("distinct_bytes", &WordCounts::bytes);
  nb::class_<BpeTrainer>(module, "BpeTrainer")
      .def("__init__",
           [](BpeTrainer* self, WordCounts& words, const WordReader& reader, bool by_byte,
              const nb::bytes& barred, u32 vocab_size, bool tracks_all) {
             const u32 id_limit = reader.pipeline->id_limit;
             if (barred.size() < id_limit || vocab_size < id_limit)
               throw InputError("An id is too large.");
             const u8* flags = bytes_of(view_of(barred)).data();
             nb::gil_scoped_release unlocked;
             Cells cells(words, *reader.pipeline, by_byte, flags, vocab_size);
             // The words would only double the memory from here on.
             words = {};
             new (self) BpeTrainer(std::move(cells), vocab_size, tracks_all);
           })
      .def("best",
           [](BpeTrainer& trainer) -> std::optional<Merged> {
             const auto choice = trainer.best();
             if (!choice) return std::nullopt;
             return std::tuple(choice->left, choice->right, choice->count);
           })
      .def("trust", [](BpeTrainer& trainer, const std::vector<u32>& ids) { trainer.trust(ids); })
      .def("run", run_merges)
      .def("merge", &BpeTrainer::merge)
      .def("skip", &BpeTrainer::skip)
      .def_prop_ro("tokens", &BpeTrainer::tokens);
  bind_unigram(module);
}

}  // namespace tokenloom
