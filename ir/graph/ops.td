include "ir/graph/base.td"

include "ir/graph/composites.td"
include "ir/graph/loop.td"
include "ir/graph/pointwise.td"
include "ir/graph/primitives.td"
include "ir/graph/program.td"
include "ir/graph/views.td"
