#pragma once

#include <utility>
#include <vector>

#include "runtime/compile/program.h"
#include "runtime/eager/capture.h"

namespace frit::runtime {

/// A program for captures of one structure, and what it does with their constants.
struct CachedProgram {
  /// With no program yet. The constants that are arguments are those of `earlier`, if there is
  /// one, and those that have changed since.
  CachedProgram(const Capture& capture, const CachedProgram* earlier);

  bool has_constants_of(const Capture& capture) const;

  Program program;
  /// The ascending places of the constants that it takes as inputs, after the capture's own inputs.
  std::vector<int> arguments;
  /// The places and values of the others.
  std::vector<std::pair<int, graph::Bits>> compiled_in;
};

/// Adds all that selects a program to a Key or a ShapeErasedKey.
template <typename AnyKey>
void describe(const Capture& capture, const Options& options, AnyKey& key) {
  key.add(options.threads);
  key.add(options.switches());
  key.add(options.device);
  capture.add_to(key);
}

}  // namespace frit::runtime
