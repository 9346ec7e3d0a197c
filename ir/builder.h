// All that a C++ program needs to build a graph: the Graph, the ops with their operators, and nn, nn::init and optim.
#pragma once

#include "ir/graph.h"
#include "ir/library/aliases.h"
#include "ir/library/attention.h"
#include "ir/library/derivatives.h"
#include "ir/library/inits.h"
#include "ir/library/layers.h"
#include "ir/library/losses.h"
#include "ir/library/modules.h"
#include "ir/library/optimizers.h"
#include "ir/library/random.h"
#include "ir/library/recurrent.h"
#include "ir/library/sampling.h"
#include "ir/library/support/ops.h"
