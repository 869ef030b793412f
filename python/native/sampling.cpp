#include "lotcast/sampling.h"

#include "arrays/per_row.h"
#include "gil.h"
#include "lotcast/device.h"
#include "mesh.h"
#include "options.h"
#include "sampling/batch.h"
#include "sampling/check_options.h"

namespace lotcast::python {
namespace {

void check_rows(const char* operation, const View& status) {
  if (status.dtype != DType::int32 || status.shape.count > 1) {
    fail<TypeError>(operation, "status must be int32 with at most one dimension");
  }
  arrays::require_at(operation, "status", status.location.gpu, kHost);
  const arrays::Matrix rows(status);
  if (rows.column_stride == 1 || rows.columns <= 1) {
    check_status({static_cast<const Status*>(status.data), static_cast<size_t>(rows.columns)},
                 operation);
    return;
  }
  std::vector<Status> packed;
  for (int64_t row = 0; row < rows.columns; ++row) {
    packed.push_back(static_cast<Status>(rows.integer(0, row)));
  }
  check_status(packed, operation);
}

// Even of an array whose contents are refused. Empty if it has none.
Dims shape_of(nb::handle array) noexcept {
  try {
    Dims shape;
    for (const nb::handle extent : nb::module_::import_("numpy").attr("shape")(array)) {
      shape.push_back(nb::cast<int64_t>(extent));
    }
    return shape;
  } catch (...) {
    return {};
  }
}

// One call from Python: its arguments converted, and the sampler that it runs on.
struct Invocation {
  Arrays arrays;
  Logits logits;
  Collective collective;
  Options options;
  Sampler& sampler;

  Invocation(const char* operation, Sampler* given, nb::handle input, const nb::dict& keywords,
             unsigned accepts)
      : arrays(operation), sampler(given != nullptr ? *given : Sampler::for_this_thread()) {
    const char* name = (accepts & kNextn) != 0 ? "probs" : "logits";
    options.sample.group = (accepts & kShards) != 0 ? collective.join(keywords) : nullptr;
    if (options.sample.group != nullptr && !is_on_gpu(input)) {
      collective.on_error = [input](Group& group) { refuse(group, shape_of(input)); };
    }
    if (input.is_none()) {
      fail<TypeError>(operation, name, " must be an array, but is None");
    }
    logits = read_logits(arrays, name, input);
    options.read(arrays, keywords, accepts);
    sampling::check_shape(operation, name, logits.shape, (accepts & kDrafts) != 0);
    SampleOptions& sample = options.sample;
    // Greedy decoding leaves torch's generator as it was, as torch.argmax would.
    const bool greedy = sample.temperature.size() == PerRow::kScalar &&
                        sample.temperature.gpu() == kHost &&
                        arrays::real_at(sample.temperature, 0, 1) == 0;
    if ((accepts & kNoise) != 0 && arrays.torch() && !sample.seed.present() &&
        !sample.entropy.present() && !greedy) {
      sample.entropy = torch_entropy(arrays);
    }
  }

  template <class Run>
  void run_unlocked(const MutableView& status, const Run& run) {
    collective.on_error = nullptr;  // The library answers for its own checks.
    unlocked(run);
    if (options.check && !arrays.on_gpu()) {
      check_rows(arrays.operation(), status);
    }
  }

  // Calls run(view) on `out`, or on a new Draw, and returns that.
  template <class Run>
  nb::object draw(bool drafts, const Run& run) {
    DrawView view;
    nb::object result = options.out.is_valid()
                            ? borrow_draw(view)
                            : make_draw({logits.shape, options.sample.logprobs, drafts}, view);
    run_unlocked(view.status, [&] { run(view); });
    return result;
  }

  // The same for one array of values.
  template <class Run>
  nb::object values(DType dtype, const Dims& shape, const Run& run) {
    thread_local std::vector<Status> status;
    const Dims batch = arrays::leading(logits.shape);
    status.resize(batch.product());
    ValuesView view = {arrays.write("out", options.out),
                       arrays.on_gpu() ? MutableView() : MutableView(status.data(), batch)};
    nb::object result =
        view.values.present ? nb::borrow(options.out) : arrays.make(dtype, shape, view.values);
    run_unlocked(view.status, [&] { run(view); });
    return result;
  }

 private:
  static nb::handle draw_type() {
    static PyObject* type = nullptr;
    return import_attribute(type, "lotcast._draw", "Draw");
  }

  nb::object make_draw(const DrawShape& shape, DrawView& view) {
    if (options.sample.logprobs.gpu() != kHost) {
      fail(arrays.operation(),
           "logprobs on a GPU needs out=, whose width sets how many top tokens a row may ask for");
    }
    const auto make = [&](bool wanted, DType dtype, const Dims& dims, MutableView& field) {
      return wanted ? arrays.make(dtype, dims, field) : nb::object();
    };
    return make_record(draw_type(),
                       {make(true, DType::int32, shape.tokens, view.tokens),
                        make(true, DType::int32, shape.status, view.status),
                        make(shape.logprobs, DType::float32, shape.tokens, view.logprobs),
                        make(shape.logprobs, DType::int32, shape.tokens, view.ranks),
                        make(shape.logprobs, DType::int32, shape.top, view.top_tokens),
                        make(shape.logprobs, DType::float32, shape.top, view.top_logprobs),
                        make(shape.drafts, DType::int32, shape.status, view.accepted),
                        make(shape.drafts, DType::int32, shape.tokens, view.nodes)});
  }

  nb::object borrow_draw(DrawView& view) {
    const nb::handle out = options.out;
    if (!out.type().is(draw_type())) {
      fail<TypeError>(arrays.operation(), "out must be a Draw, but is ", class_name(out));
    }
    const auto field = [&](int index, const char* name) {
      return arrays.write(name, PyTuple_GET_ITEM(out.ptr(), index));
    };
    view = {field(0, "out.tokens"),   field(1, "out.status"),     field(2, "out.logprobs"),
            field(3, "out.ranks"),    field(4, "out.top_tokens"), field(5, "out.top_logprobs"),
            field(6, "out.accepted"), field(7, "out.nodes")};
    return nb::borrow(out);
  }
};

constexpr unsigned kDraws = kFilters | kNoise | kLogprobs | kLogprobsMode | kShards;

nb::object sample(Sampler* sampler, nb::handle logits, const nb::dict& keywords) {
  Invocation call("sample", sampler, logits, keywords, kDraws);
  return call.draw(false, [&](const DrawView& out) {
    call.sampler.sample(call.logits, call.options.sample, out);
  });
}

nb::object sample_from_probs(Sampler* sampler, nb::handle probs, const nb::dict& keywords) {
  Invocation call("sample_from_probs", sampler, probs, keywords, kNoise | kNextn);
  const SampleOptions& given = call.options.sample;
  const ProbsOptions options = {
      given.seed,      given.position, given.stream, call.options.nextn, given.valid_vocab_size,
      given.bad_token, given.entropy,  given.device};
  return call.draw(false, [&](const DrawView& out) {
    call.sampler.sample_from_probs(call.logits, options, out);
  });
}

nb::object verify(Sampler* sampler, nb::handle logits, nb::handle drafts,
                  const nb::dict& keywords) {
  Invocation call("verify", sampler, logits, keywords, kDraws | kDrafts);
  call.options.drafts.tokens = read_ids(call.arrays, "drafts", drafts);
  return call.draw(true, [&](const DrawView& out) {
    call.sampler.verify(call.logits, call.options.drafts, call.options.sample, out);
  });
}

nb::object score(Sampler* sampler, nb::handle logits, nb::handle tokens, const nb::dict& keywords) {
  Invocation call("score", sampler, logits, keywords, kFilters | kLogprobsMode | kShards);
  const View ids = read_ids(call.arrays, "tokens", tokens);
  sampling::read_scored(arrays::leading(call.logits.shape), ids, call.logits.location.gpu);
  return call.values(DType::float32, ids.shape, [&](const ValuesView& out) {
    call.sampler.score(call.logits, ids, call.options.sample, out);
  });
}

nb::object probabilities(Sampler* sampler, nb::handle logits, const nb::dict& keywords) {
  Invocation call("probabilities", sampler, logits, keywords, kFilters);
  return call.values(DType::float32, call.logits.shape, [&](const ValuesView& out) {
    call.sampler.probabilities(call.logits, call.options.sample, out);
  });
}

nb::object kept(Sampler* sampler, nb::handle logits, const nb::dict& keywords) {
  Invocation call("kept", sampler, logits, keywords, kFilters);
  return call.values(DType::int32, mask_shape(call.logits.shape), [&](const ValuesView& out) {
    call.sampler.kept(call.logits, call.options.sample, out);
  });
}

SamplerConfig make_config(nb::handle vocab_size, nb::handle valid_vocab_size,
                          nb::handle max_batch_size, nb::handle max_top_k, nb::handle device) {
  const Arrays arrays("Sampler");
  return {read_integer(arrays, "vocab_size", vocab_size),
          read_optional(arrays, "valid_vocab_size", valid_vocab_size),
          read_optional(arrays, "max_batch_size", max_batch_size).value_or(kMaxBatchSize),
          read_optional(arrays, "max_top_k", max_top_k), read_device(arrays, device)};
}

}  // namespace

void bind_sampling(nb::module_& module) {
  const auto any = nb::arg().none();
  const auto without_gil = nb::call_guard<Unlocked>();
  nb::class_<SamplerConfig>(module, "SamplerConfig")
      .def(nb::new_(&make_config), any, any, any, any, any)
      .def("buffer_bytes", &Sampler::buffer_bytes);
  nb::class_<Sampler>(module, "Sampler")
      .def("__init__",
           [](Sampler* self, SamplerConfig config, uintptr_t address, size_t bytes) {
             // NOLINTNEXTLINE(performance-no-int-to-ptr): the Python class holds the buffer
             config.buffer = {reinterpret_cast<std::byte*>(address), bytes};
             new (self) Sampler(config);
           })
      .def("release", &Sampler::release, without_gil)
      .def("held_bytes", &Sampler::held_bytes, without_gil);
  module.def("sample", &sample, any, any, any);
  module.def("sample_from_probs", &sample_from_probs, any, any, any);
  module.def("verify", &verify, any, any, any, any);
  module.def("score", &score, any, any, any, any);
  module.def("probabilities", &probabilities, any, any, any);
  module.def("kept", &kept, any, any, any);
  module.def("check", [](nb::handle status, const char* operation) {
    Arrays arrays(operation);
    check_rows(operation, arrays.read("status", status));
  });
}

}  // namespace lotcast::python
