// All that a C++ program needs to build a graph: the Graph, the ops with their operators, and nn, nn::init and optim.
#pragma once

#include "ir/builder/graph.h"
#include "ir/ops/aliases.h"
#include "ir/ops/attention.h"
#include "ir/ops/derivatives.h"
#include "ir/ops/inits.h"
#include "ir/ops/layers.h"
#include "ir/ops/losses.h"
#include "ir/ops/modules.h"
#include "ir/ops/optimizers.h"
#include "ir/ops/random.h"
#include "ir/ops/recurrent.h"
#include "ir/ops/sampling.h"
#include "ir/ops/support/ops.h"
