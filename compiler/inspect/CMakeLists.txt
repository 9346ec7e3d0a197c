# The page is one file: its style and scripts go into it here, and the command adds the data.
set(scripts page/model.js page/graph.js page/charts.js page/details.js page/listings.js page/main.js)
file(READ page/page.css style)
set(script "")
foreach(file ${scripts})
  file(READ ${file} text)
  string(APPEND script "${text}\n")
endforeach()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page/page.css ${scripts})
configure_file(page/page.html page.html @ONLY)

gradc_library(gradc_inspect USES gradc_compiler gradc_runner_options
              SOURCES command.cpp drawing.cpp listings.cpp outline.cpp page.cpp report.cpp summary.cpp)
gradc_embed(gradc_inspect gradc_page ${CMAKE_CURRENT_BINARY_DIR}/page.html)
