// The entry point of the extension module lotcast._core.
#include "module.h"

#include "lotcast/view.h"

NB_MODULE(_core, module) {
  using namespace lotcast::python;
  import_numpy();
  nb::set_leak_warnings(false);  // A daemon thread may hold a Sampler until the process ends.
  nb::register_exception_translator([](const std::exception_ptr& thrown, void* /*payload*/) {
    try {
      std::rethrow_exception(thrown);
    } catch (const lotcast::TypeError& error) {
      PyErr_SetString(PyExc_TypeError, error.what());
    }
  });
  bind_balance(module);
  bind_device(module);
  bind_mesh(module);
  bind_sampling(module);
}
