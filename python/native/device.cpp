#include "lotcast/device.h"

#include <nanobind/stl/function.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "gil.h"
#include "options.h"

namespace lotcast::python {
namespace {

nb::dict to_dict(const DeviceSettings& settings) {
  nb::dict dict;
  dict["backend"] = settings.backend;
  dict["index"] = settings.index;
  dict["threads"] = settings.threads;
  dict["simd"] = settings.simd;
  dict["queues"] = settings.queues;
  dict["workspace_bytes"] = settings.workspace_bytes;
  dict["allow_fallback"] = settings.allow_fallback;
  return dict;
}

nb::dict to_dict(const GpuProperties& gpu) {
  nb::dict dict;
  dict["name"] = gpu.name;
  dict["capability"] = gpu.capability;
  dict["multiprocessors"] = gpu.multiprocessors;
  dict["memory_bytes"] = gpu.memory_bytes;
  dict["shared_bytes"] = gpu.shared_bytes;
  dict["clusters"] = gpu.clusters;
  return dict;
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

nb::dict describe(const Device& device) {
  const DeviceDescription description = device.describe();
  nb::dict dict;
  dict["requested"] = to_dict(description.requested);
  dict["opened"] = to_dict(description.opened);
  dict["reasons"] = description.reasons;
  dict["architecture"] = description.architecture;
  dict["cores"] = description.cores;
  dict["simd_targets"] = description.simd_targets;
  dict["gpu"] = description.gpu ? nb::object(to_dict(*description.gpu)) : nb::none();
  return dict;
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
