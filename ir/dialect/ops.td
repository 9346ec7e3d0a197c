include "ir/dialect/base.td"

include "ir/dialect/composites.td"
include "ir/dialect/loop.td"
include "ir/dialect/pointwise.td"
include "ir/dialect/primitives.td"
include "ir/dialect/program.td"
include "ir/dialect/views.td"
