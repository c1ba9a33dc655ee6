// Decontamination's door to Python.
#include <nanobind/stl/map.h>
#include <nanobind/stl/vector.h>

#include "clean/overlap.h"
#include "python/bridge.h"

namespace tokenloom {
namespace {

using LetterEntries = nb::ndarray<const u32, nb::ndim<1>, nb::c_contig>;
using PassageHashes = nb::ndarray<const u64, nb::ndim<1>, nb::c_contig>;

// The table is our own, whose expansions all lie inside it.
Alphabet alphabet_of(const LetterEntries& entries) {
  if (entries.size() <= kCodePoints) throw InputError("This is no alphabet.");
  return {entries.data()};
}

// The anchors and hashes of all the texts' passages, and whether each text has any.
nb::tuple passages_of(const LetterEntries& entries, const nb::tuple& texts,
                      const std::vector<u32>& least_masses, u32 word_weight, u32 run_weight,
                      u32 least_run_mass) {
  const std::vector<Source> sources = sources_of(texts);
  Letters letters(alphabet_of(entries));
  Passages passages;
  Buffer<bool> has_any;
  {
    nb::gil_scoped_release unlocked;
    for (size_t i = 0; i < sources.size(); ++i) {
      const size_t before = passages.hashes.size();
      letters.clear();
      sources[i].with_units([&](const auto* units) { letters.add(units, sources[i].count); });
      passages.add(letters, {word_weight, run_weight, least_run_mass}, least_masses.at(i));
      has_any.push(passages.hashes.size() > before);
    }
  }
  return nb::make_tuple(array_from<u64>(passages.anchors), array_from<u64>(passages.hashes),
                        array_from<bool>(has_any));
}

// Adds each text, and finishes it unless it is a `part`. Gives the sets of those that met any.
auto sets_met(PassageSearch& search, const nb::tuple& texts, bool part) {
  const std::vector<Source> sources = sources_of(texts);
  std::map<size_t, std::vector<u32>> found;
  nb::gil_scoped_release unlocked;
  for (size_t i = 0; i < sources.size(); ++i) {
    sources[i].with_units([&](const auto* units) { search.add(units, sources[i].count); });
    if (part) continue;
    if (std::vector<u32> met = search.finish(); !met.empty()) found[i] = std::move(met);
  }
  return found;
}

}  // namespace

void bind_decontaminating(nb::module_& module) {
  module.def("passages_of", &passages_of);
  nb::class_<PassageIndex>(module, "PassageIndex")
      .def(
          "__init__",
          [](PassageIndex* self, const PassageHashes& anchors, const nb::tuple& sets) {
            std::vector<std::span<const u64>> spans;
            for (const nb::handle set : sets) {
              const auto hashes = nb::cast<PassageHashes>(set, false);
              spans.emplace_back(hashes.data(), hashes.size());
            }
            new (self) PassageIndex({anchors.data(), anchors.size()}, std::move(spans));
          },
          nb::arg().noconvert(), nb::arg(), nb::keep_alive<1, 2>(), nb::keep_alive<1, 3>());
  nb::class_<PassageSearch>(module, "PassageSearch")
      .def(
          "__init__",
          [](PassageSearch* self, const PassageIndex& index, const LetterEntries& entries) {
            new (self) PassageSearch(index, alphabet_of(entries));
          },
          nb::arg(), nb::arg().noconvert(), nb::keep_alive<1, 2>(), nb::keep_alive<1, 3>())
      .def("sets_met", &sets_met);
}

}  // namespace tokenloom
