#pragma once

/// Marks a namespace block whose names the shared library exports. All else in it is hidden.
#define FRIT_API [[gnu::visibility("default")]]
