# Joins the files of the report's viewer into one page, which becomes a string in the runtime.

function(frit_embed_viewer)
  set(folder ${PROJECT_SOURCE_DIR}/src/runtime/debug/report/viewer)
  set(scripts dom.js data.js graph.js table.js arena.js details.js main.js)
  set(files page.html style.css ${scripts})
  list(TRANSFORM files PREPEND ${folder}/)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})

  file(READ ${folder}/style.css style)
  set(script "")
  foreach(name ${scripts})
    file(READ ${folder}/${name} text)
    string(APPEND script "${text}\n")
  endforeach()
  file(READ ${folder}/page.html page)
  string(CONFIGURE "${page}" page @ONLY)

  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/viewer.cpp @ONLY CONTENT [[
#include "runtime/debug/report/page.h"

using namespace std::string_view_literals;

constinit const std::string_view frit::runtime::report::kViewer = R"viewer(@page@)viewer"sv;
]])
  target_sources(frit_runtime PRIVATE ${PROJECT_BINARY_DIR}/viewer.cpp)
endfunction()

frit_embed_viewer()
