// Ops whose gradient must see them whole. Their decompositions are in ir/decompositions.cpp.
