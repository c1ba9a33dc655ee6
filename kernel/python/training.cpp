// Training's door to Python.
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/tuple.h>

#include "encode/threads.h"
#include "python/bridge.h"
#include "train/bpe_trainer.h"

namespace tokenloom {
namespace {

// Each thread counts into a table of its own. One caller uses a tally at a time.
class WordTally {
 public:
  WordTally(nb::dict tables, nb::object host) : pipeline_(make_pipeline(tables, host)) {}
  WordTally(const WordTally&) = delete;

  void add(const nb::tuple& texts, size_t threads) {
    const std::vector<Source> sources = sources_of(texts);
    const std::vector<size_t> runs = plan_runs(sources, std::max<size_t>(threads, 1));
    threads = std::max<size_t>(1, std::min(threads, runs.size() - 1));
    while (counters_.size() < threads)
      counters_.push_back(std::make_unique<WordCounter>(*pipeline_));
    const Call call{false, false, signal_poller()};
    nb::gil_scoped_release unlocked;
    share_runs(runs.size() - 1, threads, call, [&](size_t thread, size_t run, const Call& own) {
      for (size_t i = runs[run]; i < runs[run + 1]; ++i) counters_[thread]->count(sources[i], own);
    });
  }

  // Empties the tally.
  WordCounts take() {
    if (counters_.empty()) return {};
    WordCounts all = std::move(counters_.front()->counts);
    for (; counters_.size() > 1; counters_.pop_back()) {
      counters_.back()->counts.each([&](const u8* word, u32 size, u64 count) {
        all.add(word, size, key_of(word, size), count);
      });
    }
    counters_.clear();
    return all;
  }

 private:
  std::shared_ptr<const Pipeline> pipeline_;
  std::vector<std::unique_ptr<WordCounter>> counters_;
};

}  // namespace

void bind_training(nb::module_& module) {
  using Unlocked = nb::call_guard<nb::gil_scoped_release>;
  nb::class_<WordTally>(module, "WordTally")
      .def(nb::init<nb::dict, nb::object>())
      .def("add", &WordTally::add);
  nb::class_<BpeTrainer>(module, "BpeTrainer")
      .def(
          "__init__",
          [](BpeTrainer* self, WordTally& tally, const std::array<u32, 256>& byte_ids,
             u32 vocab_size) {
            if (std::ranges::max(byte_ids) >= vocab_size) throw InputError("The id is too large.");
            Cells cells(tally.take(), byte_ids.data());
            new (self) BpeTrainer(std::move(cells), vocab_size);
          },
          Unlocked())
      .def("best",
           [](BpeTrainer& trainer) -> std::optional<std::tuple<u32, u32, u64>> {
             const auto choice = trainer.best();
             if (!choice) return std::nullopt;
             return std::tuple(choice->left, choice->right, choice->count);
           })
      .def("merge", &BpeTrainer::merge, Unlocked());
}

}  // namespace tokenloom
