// Deduplication's door to Python. One caller uses each of these objects at a time.
#include "clean/duplicate_index.h"
#include "python/bridge.h"

namespace tokenloom {
namespace {

using Characters = nb::ndarray<const u32, nb::shape<kCodePoints>, nb::c_contig>;
using Signatures = nb::ndarray<const u8, nb::ndim<2>, nb::c_contig>;
using Column = nb::ndarray<const u32, nb::ndim<1>, nb::c_contig>;

// Adds each text, and finishes it unless it is a `part`. The array has a MinHash for each finished.
auto sketch(Sketcher& sketcher, const nb::tuple& texts, bool part) {
  const std::vector<Source> sources = sources_of(texts);
  Buffer<MinHash> minhashes;
  {
    nb::gil_scoped_release unlocked;
    for (const Source& source : sources) {
      source.with_units([&](const auto* units) { sketcher.add(units, source.count); });
      if (!part) minhashes.push(sketcher.finish());
    }
  }
  return array_from<u8>(minhashes);
}

// A row is a digest, and perhaps a MinHash after it.
template <class Visit>
void each_signature(const Signatures& signatures, Visit visit) {
  const size_t width = signatures.shape(1);
  const bool near = width == sizeof(Digest) + sizeof(MinHash);
  if (!near && width != sizeof(Digest)) throw InputError("These are not signatures.");
  nb::gil_scoped_release unlocked;
  for (size_t i = 0; i < signatures.shape(0); ++i) {
    const u8* row = signatures.data() + i * width;
    const MinHash minhash = near ? load<MinHash>(row + sizeof(Digest)) : MinHash{};
    visit(i, load<Digest>(row), near ? &minhash : nullptr);
  }
}

nb::tuple judge(DuplicateIndex& index, const Signatures& signatures) {
  Buffer<int64_t> survivors;
  Buffer<bool> exact;
  each_signature(signatures, [&](size_t, const Digest& digest, const MinHash* minhash) {
    const auto repeat = index.judge(digest, minhash);
    survivors.push(repeat ? static_cast<int64_t>(repeat->of) : -1);
    exact.push(repeat && repeat->exact);
  });
  return nb::make_tuple(array_from<int64_t>(survivors), array_from<bool>(exact));
}

void admit(DuplicateIndex& index, const Signatures& signatures, const Column& tables) {
  if (tables.size() != signatures.shape(0)) throw InputError("Each signature needs its tables.");
  each_signature(signatures, [&](size_t i, const Digest& digest, const MinHash* minhash) {
    index.admit(digest, minhash, tables.data()[i]);
  });
}

// For each document that is filed under one of the keys: which key that is, and its own number.
nb::tuple filed(const DuplicateIndex& index, const Column& tables, const Column& keys) {
  if (tables.size() != keys.size()) throw InputError("Each key needs its table.");
  Buffer<int64_t> asked, numbers;
  for (size_t i = 0; i < keys.size(); ++i) {
    index.filed(tables.data()[i], keys.data()[i], [&](u64 number) {
      asked.push(i);
      numbers.push(number);
    });
  }
  return nb::make_tuple(array_from<int64_t>(asked), array_from<int64_t>(numbers));
}

}  // namespace

void bind_cleaning(nb::module_& module) {
  module.attr("MINHASH_BYTES") = sizeof(MinHash);
  module.attr("MINHASH_BINS") = kBins;
  module.attr("MINHASH_BANDS") = kBands;
  nb::class_<Sketcher>(module, "Sketcher")
      .def(
          "__init__",
          [](Sketcher* self, const Characters& characters, u32 band_bins) {
            new (self) Sketcher(characters.data(), band_bins);
          },
          nb::arg().noconvert(), nb::arg(), nb::keep_alive<1, 2>())
      .def("sketch", &sketch);
  nb::class_<DuplicateIndex>(module, "DuplicateIndex")
      .def(nb::init<double>())
      .def("judge", &judge)
      .def("admit", &admit)
      .def("filed", &filed);
}

}  // namespace tokenloom
