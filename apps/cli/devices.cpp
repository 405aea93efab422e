#include "command.h"
#include "device_report.h"
#include "format.h"

namespace weft::cli {
namespace {

std::string kind_text(DeviceKind kind) {
  switch (kind) {
    case DeviceKind::DiscreteGpu: return "discrete_gpu";
    case DeviceKind::IntegratedGpu: return "integrated_gpu";
    case DeviceKind::SoftwareGpu: return "software_gpu";
    case DeviceKind::Cpu: break;
  }
  return "cpu";
}

Json device_json(const DeviceInfo& info) {
  Json limits = Json::object();
  for (const auto& [name, value] : info.limits) limits.set(name, value);
  return Json::object({{"id", info.id},
                       {"name", info.name},
                       {"driver", info.driver},
                       {"kind", kind_text(info.kind)},
                       {"features", Json::array(info.features)},
                       {"limits", limits}});
}

class Devices final : public Command {
 public:
  Usage usage(Session& session) override {
    return {"devices",
            "List the devices that --device can name, or check one",
            "weft devices --json",
            {switch_flag("--check", checks_,
                         "Compare each kind of kernel on a GPU with the CPU, and time a few"),
             session.device_flag()}};
  }

  Json run(Session& session) override {
    if (checks_) return check_device(session);
    if (session.names_device()) throw UsageError("only --check takes --device; leave it out");
    std::vector<Row> rows{{"device", "name", "kind", "features"}};
    Json devices = Json::array();
    for (const DeviceInfo& info : Device::list()) {
      rows.push_back({info.id, info.name, kind_text(info.kind), join(info.features, " ")});
      devices.push(device_json(info));
    }
    session.print(table("llll", rows));
    return devices;
  }

 private:
  bool checks_ = false;
};

}  // namespace

std::unique_ptr<Command> devices_command() { return std::make_unique<Devices>(); }

}  // namespace weft::cli
