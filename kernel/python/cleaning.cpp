// Deduplication's door to Python. One caller uses each of these objects at a time.
#include "clean/duplicate_index.h"
#include "python/bridge.h"

namespace tokenloom {
namespace {

using Characters = nb::ndarray<const u32, nb::shape<kCodePoints>, nb::c_contig>;
using Signatures = nb::ndarray<const u8, nb::ndim<2>, nb::c_contig>;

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
nb::tuple judge(DuplicateIndex& index, const Signatures& signatures) {
  const size_t width = signatures.shape(1);
  const bool near = width == sizeof(Digest) + sizeof(MinHash);
  if (!near && width != sizeof(Digest)) throw InputError("These are not signatures.");
  Buffer<int64_t> survivors;
  Buffer<bool> exact;
  {
    nb::gil_scoped_release unlocked;
    for (size_t i = 0; i < signatures.shape(0); ++i) {
      const u8* row = signatures.data() + i * width;
      const MinHash minhash = near ? load<MinHash>(row + sizeof(Digest)) : MinHash{};
      const auto repeat = index.judge(load<Digest>(row), near ? &minhash : nullptr);
      survivors.push(repeat ? static_cast<int64_t>(repeat->of) : -1);
      exact.push(repeat && repeat->exact);
    }
  }
  return nb::make_tuple(array_from<int64_t>(survivors), array_from<bool>(exact));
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
  nb::class_<DuplicateIndex>(module, "DuplicateIndex").def(nb::init<double>()).def("judge", &judge);
}

}  // namespace tokenloom
