// Binds Balancer and the other balancing calls.
#include "lotcast/balance.h"

#include "api/balancer_state.h"
#include "api/refusal.h"
#include "balance/inputs.h"
#include "gil.h"
#include "mesh.h"
#include "values.h"

namespace lotcast::python {
namespace {

// Makes the Arrays of a call from its first argument. It refuses to run under a torch tracer, which
// would record the results as constants, so that a replay would route every batch alike.
Arrays untraced(const char* operation, nb::handle first) {
  static PyObject* is_tracing = nullptr;
  Arrays arrays(operation);
  arrays.follow(first);
  if (arrays.torch() &&
      import_attribute(is_tracing, "lotcast._torch", "is_tracing")().is(Py_True)) {
    fail<std::runtime_error>(arrays.operation(), "make_fx and jit.trace cannot record ",
                             "balancing calls; make this one outside the traced function");
  }
  return arrays;
}

// Borrows `given`, or makes a new array.
nb::object output(Arrays& arrays, nb::handle given, DType dtype, const Dims& shape,
                  MutableView& view) {
  view = arrays.write("out", given);
  return view.present ? nb::borrow(given) : arrays.make(dtype, shape, view);
}

struct Field {
  MutableView& view;
  DType dtype;
  Dims shape;
};

// Borrows the fields of `out`, or makes a new record of this class of lotcast._balance.
template <size_t kSize>
nb::object output_record(Arrays& arrays, nb::handle out, PyObject*& cache, const char* name,
                         const Field (&fields)[kSize]) {
  const nb::handle type = import_attribute(cache, "lotcast._balance", name);
  if (!out.is_none() && !out.type().is(type)) {
    fail<TypeError>(arrays.operation(), "out must be an earlier result, but is ", class_name(out));
  }
  std::array<nb::object, kSize> parts;
  for (size_t i = 0; i < kSize; ++i) {
    parts[i] = output(arrays, out.is_none() ? nullptr : PyTuple_GET_ITEM(out.ptr(), i),
                      fields[i].dtype, fields[i].shape, fields[i].view);
  }
  return out.is_none() ? make_record(type, parts) : nb::borrow(out);
}

template <class T>
nb::object to_array(Arrays& arrays, const std::vector<T>& values, const Dims& shape) {
  MutableView view;
  nb::object array = arrays.make(dtype_of<T>(), shape, view);
  std::copy(values.begin(), values.end(), static_cast<T*>(view.data));
  return array;
}

Objective read_objective(const Arrays& arrays, nb::handle name) {
  return static_cast<Objective>(
      read_choice(arrays, "objective", name, std::array{"tokens", "experts"}));
}

// A placement on a GPU must be contiguous, because it goes to the host in one copy.
View read_placement(Arrays& arrays, nb::handle placement) {
  return is_on_gpu(placement) ? arrays.read_rows("placement", placement)
                              : arrays.read("placement", placement);
}

nb::object solve(Balancer& self, nb::handle counts, nb::handle objective, nb::handle out) {
  static PyObject* type = nullptr;
  Arrays arrays = untraced("solve", counts);
  const View given = arrays.read("counts", counts);
  const Objective goal = read_objective(arrays, objective);
  return api::on_one_placement(self, [&] {
    SplitView view;
    nb::object result =
        output_record(arrays, out, type, "Split",
                      {{view.quotas, DType::int64, {self.slots()}},
                       {view.rank_loads, DType::int64, {self.ranks()}},
                       {view.peak, DType::int64, {}},
                       {view.probabilities, DType::float32, {self.experts(), self.max_copies()}}});
    unlocked([&] { return self.solve(given, goal, view); });
    return result;
  });
}

nb::object count(Balancer& self, nb::handle ids, nb::handle valid_rows, nb::handle out) {
  Arrays arrays = untraced("count", ids);
  const View given = read_ids(arrays, "topk_ids", ids);
  const PerRow rows = read_per_row(arrays, "valid_rows", valid_rows);
  MutableView view;
  nb::object result = output(arrays, out, DType::int64, {self.experts()}, view);
  unlocked([&] { return self.count(given, rows, view); });
  return result;
}

nb::object route(Balancer& self, nb::handle ids, nb::handle objective, nb::handle valid_rows,
                 nb::handle counts, nb::handle rank, nb::handle group, nb::handle out) {
  const auto call = [&](Group* joined) {
    Arrays arrays = untraced("route", ids);
    const View given = read_ids(arrays, "topk_ids", ids);
    const RouteOptions options = {
        read_objective(arrays, objective), read_per_row(arrays, "valid_rows", valid_rows),
        arrays.read("counts", counts), read_optional(arrays, "rank", rank), joined};
    balance::require_ids_shape("route", given);
    MutableView view;
    nb::object result = output(arrays, out, given.dtype, given.shape, view);
    unlocked([&] { return self.route(given, options, view); });
    return result;
  };
  Collective collective;
  return api::call_or_refuse(collective.join(group), call, [&](Group& others) {
    unlocked([&, where = where_is(ids)] { self.refuse(others, where); });
  });
}

nb::object linear_program(const Balancer& self, nb::handle counts, nb::handle out) {
  static PyObject* type = nullptr;
  Arrays arrays = untraced("linear_program", counts);
  const View given = arrays.read("counts", counts);
  return api::on_one_placement(self, [&] {
    const Dims shape = unlocked([&] { return self.program_shape(); });
    ProgramView view;
    nb::object result = output_record(arrays, out, type, "LinearProgram",
                                      {{view.a, DType::float64, shape},
                                       {view.b, DType::float64, {shape[0]}},
                                       {view.c, DType::float64, {shape[1]}}});
    unlocked([&] { return self.linear_program(given, view); });
    return result;
  });
}

nb::object probabilities_from(const Balancer& self, nb::handle x, nb::handle counts,
                              nb::handle out) {
  Arrays arrays = untraced("probabilities_from", x);
  const View views[] = {arrays.read("x", x), arrays.read("counts", counts)};
  return api::on_one_placement(self, [&] {
    MutableView view;
    nb::object result =
        output(arrays, out, DType::float32, {self.experts(), self.max_copies()}, view);
    unlocked([&] { return self.probabilities_from(views[0], views[1], view); });
    return result;
  });
}

nb::object dispatch(nb::handle ids, nb::handle probabilities, nb::handle replicas,
                    nb::handle random_vals, nb::handle seed, nb::handle position, nb::handle stream,
                    nb::handle out) {
  Arrays arrays = untraced("dispatch_probability", ids);
  DispatchOptions options = {
      arrays.read("random_vals", random_vals), read_seed(arrays, "seed", seed),
      read_per_row(arrays, "position", position), read_per_row(arrays, "stream", stream)};
  if (arrays.torch() && !options.seed.present() && !options.random_vals.present) {
    options.entropy = torch_entropy(arrays);
  }
  const View views[] = {read_ids(arrays, "topk_ids", ids),
                        arrays.read("probabilities", probabilities),
                        arrays.read("replicas", replicas)};
  balance::require_ids_shape("dispatch_probability", views[0]);
  MutableView view;
  nb::object result = output(arrays, out, views[0].dtype, views[0].shape, view);
  unlocked([&] { return dispatch_probability(views[0], views[1], views[2], options, view); });
  return result;
}

nb::object lp(nb::handle a, nb::handle b, nb::handle c, nb::handle max_iterations, nb::handle out) {
  static PyObject* type = nullptr;
  Arrays arrays = untraced("solve_lp", a);
  const View views[] = {arrays.read("A", a), arrays.read("b", b), arrays.read("c", c)};
  const Dims shape = lp_shape(views[0], views[1], views[2]);
  LpView view;
  nb::object result = output_record(arrays, out, type, "LpSolution",
                                    {{view.x, DType::float64, shape},
                                     {view.objective, DType::float64, arrays::leading(shape)},
                                     {view.status, DType::int32, arrays::leading(shape)}});
  const int64_t iterations = read_integer(arrays, "max_iterations", max_iterations);
  interruptibly([&] { return solve_lp(views[0], views[1], views[2], view, iterations); });
  return result;
}

nb::object plan(nb::handle loads, nb::handle slots, nb::handle ranks, nb::handle nodes,
                nb::handle groups, nb::handle previous, nb::handle policy) {
  Arrays arrays = untraced("plan_placement", loads);
  const View given = arrays.read("loads", loads);
  const PlacementOptions options = {
      read_integer(arrays, "slots", slots),
      read_integer(arrays, "ranks", ranks),
      read_integer(arrays, "nodes", nodes),
      read_integer(arrays, "groups", groups),
      arrays.read("previous", previous),
      static_cast<PlacementPolicy>(
          read_choice(arrays, "policy", policy, std::array{"connected", "eplb"}))};
  const std::vector<int32_t> ids = interruptibly([&] { return plan_placement(given, options); });
  const int64_t layers = std::ssize(ids) / options.slots;
  return to_array(arrays, std::vector<int64_t>(ids.begin(), ids.end()),
                  given.shape.count == 1 ? Dims{options.slots} : Dims{layers, options.slots});
}

// The table of each expert's slots. `placement` only decides whether it is NumPy's or torch's.
nb::object replicas(const Balancer& self, nb::handle placement) {
  Arrays arrays("replicas");
  arrays.follow(placement);
  const std::vector<int32_t> table = unlocked([&] { return self.replicas(); });
  return to_array(arrays, table, {self.experts(), std::ssize(table) / self.experts()});
}

}  // namespace

void bind_balance(nb::module_& module) {
  const auto any = nb::arg().none();
  nb::class_<Balancer>(module, "Balancer")
      .def(
          "__init__",
          [](Balancer* self, nb::handle placement, nb::handle ranks, nb::handle experts,
             nb::handle max_copies) {
            Arrays arrays("Balancer");
            new (self)
                Balancer(read_placement(arrays, placement), read_integer(arrays, "ranks", ranks),
                         read_optional(arrays, "experts", experts),
                         read_optional(arrays, "max_copies", max_copies));
          },
          any, any, any, any)
      .def("update",
           [](Balancer& self, nb::handle placement) {
             Arrays arrays("update");
             const View given = read_placement(arrays, placement);
             unlocked([&] { return self.update(given); });
           })
      .def("updates", &Balancer::updates)
      .def("replicas", &replicas, any)
      .def("solve", &solve, any, any, any)
      .def("count", &count, any, any, any)
      .def("route", &route, any, any, any, any, any, any, any)
      .def("linear_program", &linear_program, any, any)
      .def("check", &Balancer::check, nb::call_guard<Unlocked>())
      .def("probabilities_from", &probabilities_from, any, any, any);
  module.def("dispatch_probability", &dispatch, any, any, any, any, any, any, any, any);
  module.def("solve_lp", &lp, any, any, any, any, any);
  module.def("plan_placement", &plan, any, any, any, any, any, any, any);
}

}  // namespace lotcast::python
