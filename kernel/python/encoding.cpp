// Encoding's door to Python.
#include <nanobind/stl/array.h>
#include <nanobind/stl/vector.h>

#include "encode/batch.h"
#include "encode/offset_encoder.h"
#include "encode/piece_lister.h"
#include "encode/sample_encoder.h"
#include "encode/threads.h"
#include "encode/verbatim_lister.h"
#include "python/bridge.h"
#include "python/pool.h"

namespace tokenloom {
namespace {

// Below this, handing over the GIL costs more than it frees.
constexpr size_t kLongCall = 1 << 12;
constexpr size_t kLongText = 1 << 19;

template <class Work>
auto run(const Source& source, bool post_process, bool parse_special, Work work) {
  if (source.count < kLongCall) return work(Call{post_process, parse_special, nullptr});
  const Call call{post_process, parse_special, signal_poller()};
  nb::gil_scoped_release unlocked;
  return work(call);
}

// One int object for each id, shared by all lists and never freed. They lie in the order of their
// values, as Python's own small ints do, so each is found without a look-up that would miss the
// cache.
nb::object list_of(const u32* ids, size_t count) {
  struct alignas(32) Number {
    PyLongObject object;
  };
  // A header and one digit. Python need not allocate the padding that sizeof would count.
  constexpr size_t kUsedBytes = sizeof(PyVarObject) + sizeof(digit);
  static const Pages& pages = *new Pages(sizeof(Number) << 22);
  Number* const numbers = reinterpret_cast<Number*>(pages.data());
  // These fetches run while the list is being made.
  for (size_t i = 0; i < std::min<size_t>(count, 64); ++i) __builtin_prefetch(numbers + ids[i], 1);
  nb::object list = nb::steal(PyList_New(count));
  if (!list) throw nb::python_error();
  for (size_t i = 0; i < count; ++i) {
    PyObject* number = reinterpret_cast<PyObject*>(numbers + ids[i]);
    // The copy keeps the original's one reference.
    if (!Py_TYPE(number)) std::memcpy(number, nb::int_(ids[i]).ptr(), kUsedBytes);
    PyList_SET_ITEM(list.ptr(), i, Py_NewRef(number));
  }
  return list;
}

class Engine {
 public:
  Engine(nb::dict tables, nb::object host, size_t cache_limit)
      : Engine(make_pipeline(tables, host), cache_limit) {}
  // The same pipeline, with caches of its own.
  Engine(const Engine& other, size_t cache_limit) : Engine(other.pipeline_, cache_limit) {}
  Engine(const Engine&) = delete;

  nb::object encode(const Source& source, bool post_process, bool parse_special) {
    const auto encoder = ids_.take();
    Buffer<u32>& ids = encoder->spare;
    ids.clear();
    run(source, post_process, parse_special,
        [&](const Call& call) { encoder->encode(source, call, ids); });
    nb::object list = list_of(ids.data(), ids.size());
    ids.reset();
    return list;
  }

  u64 count(nb::handle text, bool post_process, bool parse_special) {
    const Source source = source_of(text);
    const auto encoder = ids_.take();
    return run(source, post_process, parse_special,
               [&](const Call& call) { return encoder->count(source, call); });
  }

  // The bounds are those of the parts that `seams` cut the texts into.
  nb::tuple encode_many(const nb::tuple& texts, const std::vector<Seam>& seams, bool post_process,
                        bool parse_special, size_t threads) {
    Batch batch = share(encode_batch, texts, seams, post_process, parse_special, threads);
    return nb::make_tuple(array_from<std::int32_t>(batch.ids),
                          array_from<std::int64_t>(batch.bounds));
  }

  nb::tuple sample_many(const nb::tuple& texts, const std::vector<Seam>& seams, bool post_process,
                        bool parse_special, size_t threads, double dropout, double alpha, u64 seed,
                        u64 first) const {
    const std::vector<Source> sources = cut_at(seams, sources_of(texts));
    Batch batch;
    {
      const Call call{post_process, parse_special, signal_poller()};
      nb::gil_scoped_release unlocked;
      batch = sample_batch(*pipeline_, sources, {dropout, alpha, seed, first}, threads, call);
    }
    return nb::make_tuple(array_from<std::int32_t>(batch.ids),
                          array_from<std::int64_t>(batch.bounds));
  }

  u64 count_many(const nb::tuple& texts, const std::vector<Seam>& seams, bool post_process,
                 bool parse_special, size_t threads) {
    return share(count_batch, texts, seams, post_process, parse_special, threads);
  }

  // The ids as an `Id` each, with every text between `before` and `after`, and where each ends.
  template <class Id>
  nb::tuple encode_separated(const nb::tuple& texts, const std::vector<Seam>& seams,
                             const std::vector<u32>& before, const std::vector<u32>& after) {
    const std::vector<Source> sources = cut_at(seams, sources_of(texts));
    const auto encoder = ids_.take();
    Buffer<Id> ids;
    Buffer<std::int64_t> ends;
    {
      const Call call{false, false, signal_poller()};
      nb::gil_scoped_release unlocked;
      encode_documents(sources, {before, after}, *encoder, call, ids, ends);
    }
    return nb::make_tuple(array_from<Id>(ids), array_from<std::int64_t>(ends));
  }

  // The ids, then each token's start and end, then the word ids.
  nb::ndarray<nb::numpy, std::int32_t> encode_placed(nb::handle text, bool post_process,
                                                     bool parse_special) {
    return place(source_of(text), post_process, parse_special, {}, nullptr);
  }

  // The same for a text whose only control tokens are these: each an id, a start and an end.
  // The ids in `as_text` count as control ids too.
  nb::ndarray<nb::numpy, std::int32_t> encode_around(nb::handle text,
                                                     const std::vector<std::array<u32, 3>>& tokens,
                                                     const std::vector<u32>& as_text) {
    std::vector<FixedToken> fixed;
    for (const auto& [id, start, end] : tokens) fixed.push_back({id, {start, end}});
    std::vector<u8> banned;
    if (!as_text.empty())
      banned.assign(pipeline_->control, pipeline_->control + pipeline_->id_limit);
    for (const u32 id : as_text) banned.at(id) = 1;
    return place(source_of(text), false, false, fixed, banned.empty() ? nullptr : banned.data());
  }

  nb::ndarray<nb::numpy, std::int32_t> place(const Source& source, bool post_process,
                                             bool parse_special, std::span<const FixedToken> fixed,
                                             const u8* banned) {
    const auto encoder = offsets_.take();
    Buffer<u32> columns;
    run(source, post_process, parse_special, [&](Call call) {
      call.fixed = fixed;
      call.banned = banned;
      encoder->encode(source, call);
      const size_t count = encoder->placed.size();
      const Placed* placed = encoder->placed.data();
      u32* to = columns.room(4 * count);
      for (size_t i = 0; i < count; ++i) {
        to[i] = placed[i].id;
        store(to + count + 2 * i, placed[i].span);
        to[3 * count + i] = placed[i].word;
      }
      columns.extend_to(to + 4 * count);
      encoder->placed.reset();
    });
    return array_from<std::int32_t>(columns);
  }

  nb::list pieces(nb::handle text, bool parse_special) const {
    nb::list pieces;
    for (const auto& [bytes, id] :
         PieceLister(*pipeline_).list(source_of(text), {false, parse_special, nullptr})) {
      id == kNone ? pieces.append(nb::bytes(bytes.data(), bytes.size())) : pieces.append(id);
    }
    return pieces;
  }

  nb::list verbatim(nb::handle text, bool parse_special, int unknown) const {
    const Source source = source_of(text);
    const auto entries = run(source, false, parse_special, [&](const Call& call) {
      return VerbatimLister(*pipeline_, unknown).list(source, call);
    });
    nb::list found;
    for (const auto& [bytes, word] : entries) {
      found.append(nb::make_tuple(nb::bytes(bytes.data(), bytes.size()), static_cast<int>(word)));
    }
    return found;
  }

  nb::str normalize(nb::handle text) const {
    PieceLister walker(*pipeline_);
    const std::string_view result = walker.normalized(source_of(text)).view();
    return nb::str(result.data(), result.size());
  }

  nb::object to_list(const nb::ndarray<const std::int32_t, nb::ndim<1>, nb::c_contig>& array) {
    const std::span ids(reinterpret_cast<const u32*>(array.data()), array.size());
    for (const u32 id : ids) {
      if (id >= pipeline_->id_limit) throw InputError("An id is outside the vocabulary.");
    }
    return list_of(ids.data(), ids.size());
  }

  size_t cache_bytes() const { return ids_.cache_bytes() + offsets_.cache_bytes(); }

 private:
  Engine(std::shared_ptr<const Pipeline> pipeline, size_t cache_limit)
      : pipeline_(std::move(pipeline)),
        ids_(*pipeline_, cache_limit - cache_limit / 8),
        offsets_(*pipeline_, cache_limit / 8) {}

  // Runs `work`, which takes what encode_batch does, with an encoder for each thread.
  template <class Result, class... Arguments>
  Result share(Result (*work)(Arguments...), const nb::tuple& texts, std::span<const Seam> seams,
               bool post_process, bool parse_special, size_t threads) {
    const std::vector<Source> sources = cut_at(seams, sources_of(texts));
    const std::vector<size_t> runs = plan_runs(sources, std::max<size_t>(threads, 1));
    std::vector<Pool<IdEncoder>::Lease> leases;
    std::vector<IdEncoder*> encoders;
    do {
      encoders.push_back(&*leases.emplace_back(ids_.take()));
    } while (encoders.size() < std::min(threads, runs.size() - 1));
    Result result;
    {
      const Call call{post_process, parse_special, signal_poller()};
      nb::gil_scoped_release unlocked;
      result = work(sources, runs, encoders, call);
    }
    // In reverse, so that the caller's own thread meets the same encoder next time.
    while (!leases.empty()) leases.pop_back();
    return result;
  }

  std::shared_ptr<const Pipeline> pipeline_;
  Pool<IdEncoder> ids_;
  Pool<OffsetEncoder> offsets_;
};

// Tokenizer.encode itself. A Python frame around it would be a sixth of the time for a line.
nb::object encode_method(nb::handle tokenizer, nb::handle text, nb::handle post_process,
                         nb::handle parse_special) {
  static PyObject* const kEngine = PyUnicode_InternFromString("_engine");
  const Source source = source_of(text);
  if (source.count > kLongText)
    return tokenizer.attr("_encode_long")(text, post_process, parse_special);
  const nb::object engine = nb::getattr(tokenizer, kEngine);
  const auto truth = [](nb::handle flag) { return nb::bool_(flag).is(Py_True); };
  return nb::cast<Engine&>(engine).encode(source, truth(post_process), truth(parse_special));
}

nb::object encode_or_sample(nb::handle tokenizer, nb::handle text, nb::handle post_process,
                            nb::handle parse_special, nb::handle dropout, nb::handle seed) {
  if (dropout.is_none() && seed.is_none())
    return encode_method(tokenizer, text, post_process, parse_special);
  source_of(text);  // For its error, which names no place in a list.
  return tokenizer.attr("_encode_long")(text, post_process, parse_special, dropout, seed);
}

// `inspect` finds no signature in nanobind's functions, so one of Python's own kind stands first.
// It takes the usual calls itself, and leaves the rest and their errors to `function`.
PyObject* forward(PyObject* function, PyObject* const* values, Py_ssize_t count, PyObject* names) {
  static PyObject* const kAdds = PyUnicode_InternFromString("add_special_tokens");
  static PyObject* const kParses = PyUnicode_InternFromString("parse_special");
  PyObject *adds = Py_True, *parses = Py_False;
  bool usual = count == 2 && PyUnicode_Check(values[1]) &&
               PyUnicode_GET_LENGTH(values[1]) < Py_ssize_t{kLongCall};
  for (Py_ssize_t i = 0; usual && names && i < PyTuple_GET_SIZE(names); ++i) {
    PyObject* const name = PyTuple_GET_ITEM(names, i);
    (name == kAdds ? adds : parses) = values[2 + i];
    usual = (name == kAdds || name == kParses) && PyBool_Check(values[2 + i]);
  }
  if (usual) {
    try {
      return encode_method(values[0], values[1], adds, parses).release().ptr();
    } catch (nb::python_error& error) {
      error.restore();
      return nullptr;
    } catch (const std::exception&) {
      // It is thrown again below, where nanobind turns it into Python's.
    }
  }
  return PyObject_Vectorcall(function, values, static_cast<size_t>(count), names);
}

PyMethodDef encode_definition{
    "encode", reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(forward)),
    METH_FASTCALL | METH_KEYWORDS,
    "encode(self, text, *, add_special_tokens=True, parse_special=False, dropout=None, "
    "seed=None)\n--\n\n"
    "The text's ids. It yields a control token's id only with `parse_special`.\n\n"
    "With `dropout`, they are a random sample of the ways to spell it, which `seed` fixes."};

}  // namespace

void bind_encoding(nb::module_& module) {
  module.def("encode", encode_or_sample, nb::arg("tokenizer"), nb::arg("text").none(),
             nb::kw_only(), nb::arg("add_special_tokens").none() = true,
             nb::arg("parse_special").none() = false, nb::arg("dropout") = nb::none(),
             nb::arg("seed") = nb::none());
  const nb::object encode =
      nb::steal(PyCFunction_New(&encode_definition, module.attr("encode").ptr()));
  if (!encode.is_valid()) throw nb::python_error();
  // This binds as a Python function does, so that `tok.encode` can be pickled.
  module.attr("encode_method") = nb::steal(PyInstanceMethod_New(encode.ptr()));
  module.attr("LONG_TEXT") = kLongText;
  const auto text = nb::arg("text").none();
  nb::class_<Engine>(module, "Engine")
      .def(nb::init<nb::dict, nb::object, size_t>())
      .def("with_cache",
           [](const Engine& engine, size_t limit) { return new Engine(engine, limit); })
      .def("count", &Engine::count, text, nb::arg("post_process"), nb::arg("parse_special"))
      .def("encode_placed", &Engine::encode_placed, text, nb::arg("post_process"),
           nb::arg("parse_special"))
      .def("encode_around", &Engine::encode_around, text, nb::arg("tokens"),
           nb::arg("as_text") = nb::tuple())
      .def("encode_many", &Engine::encode_many)
      .def("sample_many", &Engine::sample_many)
      .def("count_many", &Engine::count_many)
      .def("encode_uint16", &Engine::encode_separated<u16>)
      .def("encode_int32", &Engine::encode_separated<std::int32_t>)
      .def("to_list", &Engine::to_list)
      .def("pieces", &Engine::pieces)
      .def("verbatim", &Engine::verbatim)
      .def("normalize", &Engine::normalize)
      .def("cache_bytes", &Engine::cache_bytes);
}

}  // namespace tokenloom
