// Binds Device, and converts its settings and description to and from Python.
#include "lotcast/device.h"

#include <nanobind/stl/function.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "gil.h"
#include "values.h"

namespace lotcast::python {
namespace {

using namespace nb::literals;

const nb::handle kDict = reinterpret_cast<PyObject*>(&PyDict_Type);

nb::object to_dict(const DeviceSettings& s) {
  return kDict("backend"_a = s.backend, "index"_a = s.index, "threads"_a = s.threads,
               "simd"_a = s.simd, "queues"_a = s.queues, "workspace_bytes"_a = s.workspace_bytes,
               "allow_fallback"_a = s.allow_fallback);
}

nb::object to_dict(const GpuProperties& gpu) {
  return kDict("name"_a = gpu.name, "capability"_a = gpu.capability,
               "multiprocessors"_a = gpu.multiprocessors, "memory_bytes"_a = gpu.memory_bytes,
               "shared_bytes"_a = gpu.shared_bytes, "clusters"_a = gpu.clusters);
}

DeviceConfig to_config(nb::handle config) {
  const Arrays arrays("DeviceConfig");
  const auto integer = [&](const char* name) {
    return read_integer(arrays, name, config.attr(name));
  };
  return DeviceSettings{to_text(config.attr("backend")),
                        integer("index"),
                        integer("threads"),
                        to_text(config.attr("simd")),
                        integer("queues"),
                        integer("workspace_bytes"),
                        read_flag(arrays, "allow_fallback", config.attr("allow_fallback"))};
}

nb::object describe(const Device& device) {
  const DeviceDescription d = device.describe();
  return kDict("requested"_a = to_dict(d.requested), "opened"_a = to_dict(d.opened),
               "reasons"_a = d.reasons, "architecture"_a = d.architecture, "cores"_a = d.cores,
               "simd_targets"_a = d.simd_targets, "gpu"_a = d.gpu ? to_dict(*d.gpu) : nb::none());
}

}  // namespace

void bind_device(nb::module_& module) {
  nb::class_<Device>(module, "Device")
      .def("describe", &describe)
      .def("close", &Device::close, nb::call_guard<Unlocked>())
      .def("closed", &Device::closed);
  module.def("check_device_config", [](nb::handle config) { to_config(config); });
  module.def("device_config_from_env", [](const std::string& prefix, nb::handle defaults) {
    return to_dict(DeviceConfig::from_env(prefix, to_config(defaults)).settings());
  });
  module.def("open_device", [](nb::handle config, const WarningHandler& warn) {
    return open_device(to_config(config), warn);
  });
}

}  // namespace lotcast::python
