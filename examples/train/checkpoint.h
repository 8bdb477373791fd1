/// One safetensors file with all that a run needs to go on. docs/training.md gives its format.
#pragma once

#include <string>

#include <frit/optimizers.h>

#include "model.h"
#include "text.h"

namespace train {

/// The file is replaced in one step, so it is always whole.
void save_checkpoint(const std::string& path, const Config& config, const Text& text,
                     const Model& model, const frit::Optimizer& optimizer);

/// Replaces the parameters and the optimizer's state. Throws unless the file is a checkpoint of
/// this configuration and this vocabulary.
void load_checkpoint(const std::string& path, const Config& config, const Text& text, Model& model,
                     frit::Optimizer& optimizer);

}  // namespace train
