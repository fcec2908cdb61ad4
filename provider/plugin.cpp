// What ONNX Runtime calls: the library's entry points, its factory, and a session's provider.
#include <specconv/host.h>

#include <cstdio>
#include <filesystem>

#include "host/model/error.hpp"
#include "part.hpp"
#include "partition.hpp"

namespace specconv::provider {
namespace {

// ONNX Runtime may yet replace a function such as SequenceMap by its body, and cannot carry a
// provider's parts along.
bool is_argument_of_function(Ort::ConstGraph graph) {
  const Ort::ConstNode owner = graph.GetParentNode();
  if (owner == nullptr) return false;
  const std::string op = owner.GetOperatorType();
  return op != "If" && op != "Loop" && op != "Scan";
}

class Provider : public OrtEp {
 public:
  Provider(const OrtSessionOptions& options, const OrtLogger& logger)
      : OrtEp{}, session_(options, logger) {
    sc_machine machine = SC_MACHINE_INIT;
    host::call_or_throw(sc_host_machine, &machine);  // or every part would be refused in silence
    ort_version_supported = kApiVersion;
    GetName = [](const OrtEp*) noexcept { return kProviderName; };
    GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* claims) noexcept {
      return status_of(
          [&] { static_cast<Provider*>(self)->claim(Ort::ConstGraph(graph), *claims); });
    };
    Compile = [](OrtEp* self, const OrtGraph** graphs, const OrtNode** fused, std::size_t count,
                 OrtNodeComputeInfo** parts, OrtNode**) noexcept {
      return status_of([&] {
        for (std::size_t i = 0; i < count; ++i) {
          Provider& provider = *static_cast<Provider*>(self);
          parts[i] = &provider.parts_.emplace_back(SessionGraph(Ort::ConstGraph(graphs[i])),
                                                   Ort::ConstNode(fused[i]), provider.session_);
        }
      });
    };
    ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo**, std::size_t) noexcept {};
  }
  Provider(const Provider&) = delete;
  Provider& operator=(const Provider&) = delete;
  ~Provider() { sc_host_release_workspace(); }

 private:
  void claim(Ort::ConstGraph shown, OrtEpGraphSupportInfo& claims) {
    const std::string file = std::filesystem::path(shown.GetModelPath()).filename();
    session_.ledger->set_title(file.empty() ? shown.GetName() : file);
    if (session_.settings.is_saving || is_argument_of_function(shown)) return;
    const SessionGraph graph(shown);
    OrtNodeFusionOptions fusion{};
    fusion.ort_version_supported = kApiVersion;
    fusion.drop_constant_initializers = false;  // see Part::load
    for (const Members& part : choose_parts(graph, session_.settings, session_.logger)) {
      std::vector<const OrtNode*> nodes;
      for (const int member : part) nodes.push_back(graph.nodes()[member].original);
      Ort::ThrowOnError(Ort::GetEpApi().EpGraphSupportInfo_AddNodesToFuse(&claims, nodes.data(),
                                                                          nodes.size(), &fusion));
    }
  }

  Session session_;
  std::deque<Part> parts_;
};

OrtStatus* find_cpu(OrtEpFactory* factory, const OrtHardwareDevice* const* devices,
                    std::size_t count, OrtEpDevice** found, std::size_t room,
                    std::size_t* found_count) noexcept {
  return status_of([&] {
    *found_count = 0;
    const auto* const cpu = std::find_if(devices, devices + count, [](const auto* device) {
      return Ort::GetApi().HardwareDevice_Type(device) == OrtHardwareDeviceType_CPU;
    });
    if (cpu == devices + count || room == 0) return;
    Ort::ThrowOnError(Ort::GetEpApi().CreateEpDevice(factory, *cpu, nullptr, nullptr, found));
    *found_count = 1;
  });
}

// For allocators, transfers and streams. The provider works on ONNX Runtime's own memory.
template <class Result>
OrtStatus* give_none(Result** result) {
  *result = nullptr;
  return nullptr;
}

OrtEpFactory make_factory() {
  OrtEpFactory factory{};
  factory.ort_version_supported = kApiVersion;
  factory.GetName = [](const OrtEpFactory*) noexcept { return kProviderName; };
  factory.GetVendor = [](const OrtEpFactory*) noexcept { return "specconv"; };
  factory.GetVendorId = [](const OrtEpFactory*) noexcept { return std::uint32_t{0}; };
  factory.GetVersion = [](const OrtEpFactory*) noexcept { return sc_version(); };
  factory.GetSupportedDevices = find_cpu;
  factory.CreateEp = [](OrtEpFactory*, const OrtHardwareDevice* const*,
                        const OrtKeyValuePairs* const*, std::size_t,
                        const OrtSessionOptions* options, const OrtLogger* logger,
                        OrtEp** provider) noexcept {
    return status_of([&] { *provider = std::make_unique<Provider>(*options, *logger).release(); });
  };
  factory.ReleaseEp = [](OrtEpFactory*, OrtEp* provider) noexcept {
    delete static_cast<Provider*>(provider);
  };
  factory.CreateAllocator = [](OrtEpFactory*, const OrtMemoryInfo*, const OrtKeyValuePairs*,
                               OrtAllocator** result) noexcept { return give_none(result); };
  factory.ReleaseAllocator = [](OrtEpFactory*, OrtAllocator*) noexcept {};
  factory.CreateDataTransfer = [](OrtEpFactory*, OrtDataTransferImpl** result) noexcept {
    return give_none(result);
  };
  factory.IsStreamAware = [](const OrtEpFactory*) noexcept { return false; };
  return factory;
}

}  // namespace
}  // namespace specconv::provider

using namespace specconv::provider;

extern "C" OrtStatus* CreateEpFactories(const char* /*registered_name*/, const OrtApiBase* base,
                                        const OrtLogger* /*logger*/, OrtEpFactory** factories,
                                        std::size_t room, std::size_t* count) noexcept {
  const OrtApi* const api = base->GetApi(kApiVersion);
  if (api == nullptr) {
    char message[128];
    std::snprintf(message, sizeof message,
                  "specconv needs ONNX Runtime 1.%u or later, but this is %s", kApiVersion,
                  base->GetVersionString());
    return base->GetApi(1)->CreateStatus(ORT_FAIL, message);
  }
  Ort::InitApi(api);
  return status_of([&] {
    *count = 0;
    if (room > 0) factories[(*count)++] = std::make_unique<OrtEpFactory>(make_factory()).release();
  });
}

extern "C" OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) noexcept {
  delete factory;
  return nullptr;
}

// The text lasts until the calling thread asks again. Null if there is no memory for it.
extern "C" const char* specconv_provider_report() noexcept {
  thread_local std::string text;
  try {
    return (text = Ledger::report_of_all()).c_str();
  } catch (const std::exception&) {
    return nullptr;
  }
}

// Null, or what is wrong with it, until the calling thread asks again.
extern "C" const char* specconv_provider_check_option(const char* name,
                                                      const char* value) noexcept {
  thread_local sc_error error;
  const sc_status status = specconv::host::status_of(&error, [&] { Settings().set(name, value); });
  return status == SC_OK ? nullptr : error.message;
}
