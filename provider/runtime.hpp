// ONNX Runtime's API. The plugin links nothing of it, and is handed its table of functions.
#pragma once

#define ORT_API_MANUAL_INIT
#include <onnxruntime_cxx_api.h>

#include <string>

namespace specconv::provider {

inline constexpr const char* kProviderName = "SpecconvExecutionProvider";
inline constexpr std::uint32_t kApiVersion = 24;  // that of ONNX Runtime 1.24
static_assert(ORT_API_VERSION >= kApiVersion, "these headers are older than ONNX Runtime 1.24");

// No exception may pass into ONNX Runtime.
template <class Body>
OrtStatus* status_of(const Body& body) noexcept {
  try {
    body();
    return nullptr;
  } catch (const Ort::Exception& failure) {
    return Ort::GetApi().CreateStatus(failure.GetOrtErrorCode(), failure.what());
  } catch (const std::invalid_argument& failure) {
    return Ort::GetApi().CreateStatus(ORT_INVALID_ARGUMENT, failure.what());
  } catch (const std::exception& failure) {
    return Ort::GetApi().CreateStatus(ORT_FAIL, failure.what());
  }
}

inline void log(const OrtLogger& logger, OrtLoggingLevel level, const std::string& message) {
  const Ort::Status dropped(
      Ort::GetApi().Logger_LogMessage(&logger, level, message.c_str(), "specconv", 0, "provider"));
}

}  // namespace specconv::provider
