// Binds the sampling calls and the Sampler class.
#include "api/sampling.h"

#include "api/refusal.h"
#include "gil.h"
#include "mesh.h"
#include "options.h"

namespace lotcast::python {
namespace {

// Throws for the first bad row. `status` may be strided, but must be on the host.
void check_rows(const char* operation, const View& status) {
  if (status.dtype != DType::int32 || status.shape.count > 1) {
    fail<TypeError>(operation, "status must be int32 with at most one dimension");
  }
  arrays::require_at(operation, "status", status.location.gpu, kHost);
  const arrays::Matrix rows(status);
  std::vector<Status> packed;  // It stays empty if every row is fine.
  for (int64_t row = 0; row < rows.columns; ++row) {
    if (const auto one = static_cast<Status>(rows.integer(0, row)); one != Status::ok) {
      packed.resize(rows.columns);
      packed[row] = one;
    }
  }
  check_status(packed, operation);
}

// The shape of the logits by node, even in a call that is refused. It is empty if it cannot be
// read.
Dims shape_of(nb::handle logits, const nb::dict& keywords) noexcept {
  try {
    Dims shape;
    for (const nb::handle extent : nb::module_::import_("numpy").attr("shape")(logits)) {
      shape.push_back(nb::cast<int64_t>(extent));
    }
    Arrays arrays("verify");
    sampling::Arguments arguments;
    arguments.node_offsets.present = !keywords.attr("get")("node_offsets").is_none();
    if (arguments.node_offsets.present) {
      arguments.drafts = read_ids(arrays, "drafts", keywords["drafts"]);
    }
    return shape_by_node(shape, arguments);
  } catch (...) {
    return {};
  }
}

nb::handle draw_type() {
  static PyObject* type = nullptr;
  return import_attribute(type, "lotcast._draw", "Draw");
}

// Makes a Draw of new arrays, and points `view` at them.
nb::object make_draw(Arrays& arrays, const sampling::Call& call, DrawView& view) {
  if (call.request.logprobs.gpu() != kHost) {
    fail(call.name(),
         "logprobs on a GPU needs out=, whose width sets how many top tokens a row may ask for");
  }
  const DrawShape shape = call.draw_shape();
  const auto make = [&](bool wanted, DType dtype, const Dims& dims, MutableView& field) {
    return wanted ? arrays.make(dtype, dims, field) : nb::object();
  };
  return make_record(draw_type(),
                     std::array{make(true, DType::int32, shape.tokens, view.tokens),
                                make(true, DType::int32, shape.status, view.status),
                                make(shape.logprobs, DType::float32, shape.tokens, view.logprobs),
                                make(shape.logprobs, DType::int32, shape.tokens, view.ranks),
                                make(shape.logprobs, DType::int32, shape.top, view.top_tokens),
                                make(shape.logprobs, DType::float32, shape.top, view.top_logprobs),
                                make(shape.drafts, DType::int32, shape.status, view.accepted),
                                make(shape.drafts, DType::int32, shape.tokens, view.nodes)});
}

DrawView borrow_draw(Arrays& arrays, nb::handle out) {
  if (!out.type().is(draw_type())) {
    fail<TypeError>(arrays.operation(), "out must be a Draw, but is ", class_name(out));
  }
  const auto field = [&](int index, const char* name) {
    return arrays.write(name, PyTuple_GET_ITEM(out.ptr(), index));
  };
  return {field(0, "out.tokens"),   field(1, "out.status"),     field(2, "out.logprobs"),
          field(3, "out.ranks"),    field(4, "out.top_tokens"), field(5, "out.top_logprobs"),
          field(6, "out.accepted"), field(7, "out.nodes")};
}

// Runs a checked call into `out`, or into new arrays of the logits' kind, and returns those.
nb::object run(api::SamplerState& sampler, const sampling::Call& call, Arrays& arrays,
               const Keywords& given) {
  nb::object result = nb::borrow(given.out);
  const auto finish = [&](const auto& view) {
    unlocked([&] { api::run(sampler, call, view); });
    if (given.check && !arrays.on_gpu()) {
      check_rows(call.name(), view.status);
    }
    return result;
  };
  if (call.request.writes_draw()) {
    DrawView view = result ? borrow_draw(arrays, result) : DrawView();
    result = result ? result : make_draw(arrays, call, view);
    return finish(view);
  }
  thread_local std::vector<Status> status;
  status.resize(call.batch.rows());
  ValuesView view = {arrays.write("out", result),
                     arrays.on_gpu()
                         ? MutableView()
                         : MutableView(status.data(), arrays::leading(call.batch.shape()))};
  const DType dtype = call.request.operation == sampling::kKept ? DType::int32 : DType::float32;
  result = result ? result : arrays.make(dtype, call.values_shape, view.values);
  return finish(view);
}

// Unseeded draws from torch's tensors follow torch's generator. A scalar temperature of 0 does not
// advance the generator, just as torch.argmax would not.
bool takes_torch_entropy(const Arrays& arrays, const SampleOptions& options) {
  const PerRow& temperature = options.temperature;
  return arrays.torch() && arrays::needs_entropy(options) && !options.entropy.present() &&
         (temperature.size() != PerRow::kScalar || temperature.gpu() != kHost ||
          arrays::real_at(temperature, 0, 1) != 0);
}

// Converts, checks and runs the sampling call of this name. If a rank's arguments are bad, it still
// joins its group's exchange, so that the other ranks get an error and do not wait.
nb::object call(nb::handle name, Sampler* given, nb::handle input, const nb::dict& keywords) {
  static PyObject* const group_name = PyUnicode_InternFromString("group");
  const auto operation = static_cast<sampling::Operation>(
      1 << read_choice(Arrays("call"), "name", name, sampling::kOperationNames));
  api::SamplerState& sampler = (given != nullptr ? *given : Sampler::for_this_thread()).state();
  const auto check_and_run = [&](Group* group) {
    Arrays arrays(name_of(operation));
    if (input.is_none()) {
      fail<TypeError>(arrays.operation(), input_of(operation), " must be an array, but is None");
    }
    const Logits logits = read_logits(arrays, input_of(operation), input);
    Keywords options;
    options.read(arrays, operation, keywords);
    options.arguments.group = group;
    if ((operation & sampling::kDraws) != 0 && takes_torch_entropy(arrays, options.arguments)) {
      options.arguments.entropy = torch_entropy(arrays);
    }
    std::vector<sampling::Rows> room;
    return run(sampler, check_call(operation, logits, options.arguments, sampler.config, room),
               arrays, options);
  };
  Collective collective;
  const nb::handle group =
      (operation & sampling::kOnShards) != 0 ? PyDict_GetItem(keywords.ptr(), group_name) : nullptr;
  return api::call_or_refuse(collective.join(group), check_and_run, [&](Group& others) {
    unlocked([&, shape = shape_of(input, keywords), where = where_is(input)] {
      refuse(others, shape, where);
    });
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
  module.def("call", &call, any, any, any, any);
  module.def("describe_options", &describe_options);
  module.def("check", [](nb::handle status, const char* operation) {
    Arrays arrays(operation);
    check_rows(operation, arrays.read("status", status));
  });
}

}  // namespace lotcast::python
