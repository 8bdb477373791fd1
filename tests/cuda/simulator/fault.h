#pragma once

#include <string>

namespace frit::simulator {

/// The values of CUresult that the simulator gives.
enum class Code : int {
  Success = 0,
  InvalidValue = 1,
  OutOfMemory = 2,
  NotInitialized = 3,
  InvalidDevice = 101,
  InvalidImage = 200,
  InvalidContext = 201,
  NoBinaryForGpu = 209,
  InvalidHandle = 400,
  NotFound = 500,
  NotReady = 600,
  IllegalAddress = 700,
  Assert = 710,
  MisalignedAddress = 716,
  LaunchFailed = 719,
  NotSupported = 801,
  CaptureUnsupported = 900,
  CaptureInvalidated = 901,
};

/// Thrown inside the simulator, and turned into a status at its entry points.
struct Fault {
  Code code = Code::Success;
  std::string text;
};

inline void require(bool holds, Code code, const char* text) {
  if (!holds) {
    throw Fault{code, text};
  }
}

}  // namespace frit::simulator
