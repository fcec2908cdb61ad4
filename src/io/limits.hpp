// Input past these is refused before anything is allocated for it. docs/formats.md lists them.
#pragma once

#include <cstddef>
#include <cstdint>

namespace specconv::io {

inline constexpr std::int64_t kMaxImagePixels = std::int64_t{1} << 27;     // of an image file
inline constexpr std::int64_t kMaxTiffBlockBytes = std::int64_t{1} << 30;  // a strip or tile
inline constexpr int kMaxJpegScans = 100;
inline constexpr std::int64_t kMaxInputSide = 4096;
inline constexpr std::int64_t kMaxImages = std::int64_t{1} << 26;
inline constexpr std::int64_t kMaxDataBytes = std::int64_t{1} << 40;
inline constexpr std::int64_t kMaxClasses = 4096;
inline constexpr std::int64_t kMaxEpochs = 10000;
inline constexpr std::size_t kMaxLineBytes = std::size_t{4} << 20;
inline constexpr std::size_t kMaxDescriptionBytes = std::size_t{1} << 20;
inline constexpr std::size_t kMaxHeaderBytes = std::size_t{8} << 20;
inline constexpr int kMaxJsonDepth = 16;
inline constexpr std::size_t kMaxOnnxBytes = INT32_MAX;  // Protobuf's own limit
inline constexpr std::size_t kMaxOnnxParts = std::size_t{1} << 20;
inline constexpr int kMaxOnnxDepth = 64;  // of branches and calls
// Of functions, at each call. A file may add four times its own size.
inline constexpr std::size_t kMaxInlinedBytes = std::size_t{32} << 20;

}  // namespace specconv::io
