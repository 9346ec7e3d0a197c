#include "ir/kernel/storage.h"

#include "ir/analysis/access.h"
#include "ir/graph/primitives.h"

using namespace mlir;

namespace gradc {

static Layout layoutAt(Operation *op, size_t number, int64_t rank) {
  auto layouts = attached<LayoutsAttr>(op);
  if (!layouts)
    return Layout::rowMajor(rank);
  LayoutAttr layout = layouts.getLayouts()[number];
  return {Shape(layout.getOrder()), layout.getPanel()};
}

static LayoutAttr attributeOf(MLIRContext *context, const Layout &layout) {
  return LayoutAttr::get(context, layout.order, layout.panel);
}

Layout Layout::rowMajor(int64_t rank) { return {prim::otherDims(rank, {})}; }

int64_t Layout::room(Dims shape) const {
  return panel == 0 ? product(shape) : product(shape) / shape[order.back()] * llvm::alignTo(shape[order.back()], panel);
}

Index Layout::address(IndexSpace &space, Dims shape, const Indices &index) const {
  Indices coordinates;
  Shape sizes;
  for (int64_t dim : order) {
    coordinates.push_back(index[dim]);
    sizes.push_back(shape[dim]);
  }
  if (panel == 0)
    return IndexSpace::linearize(coordinates, sizes);
  Index which = space.quotient(coordinates.back(), panel);
  coordinates.back() = coordinates.back() - which * panel;
  sizes.back() = panel;
  return which * product(sizes) + IndexSpace::linearize(coordinates, sizes);
}

Value underInserts(Value value) {
  while (auto insert = value.getDefiningOp<InsertOp>())
    value = insert.getBase();
  return value;
}

Value updatedBy(OpResult result) {
  Operation *root = isa<KernelOp>(result.getOwner()) ? rootOf(result) : nullptr;
  if (!isa_and_present<InsertOp, ScatterOp>(root))
    return nullptr;
  return passedAs(underInserts(root->getOperand(0)));
}

Value ownerOf(Value value) {
  while (true) {
    Value earlier = isa<OpResult>(value) ? updatedBy(cast<OpResult>(value)) : passedAs(value);
    if (!earlier)
      return value;
    value = earlier;
  }
}

StateOp layoutOwner(SymbolTable &symbols, StringRef state) {
  auto declared = symbols.lookup<StateOp>(state);
  auto like = declared.getLike() ? symbols.lookup<StateOp>(*declared.getLike()) : nullptr;
  return like && like.getType().getShape() == declared.getType().getShape() ? like : declared;
}

Layout layoutOf(SymbolTable &symbols, StringRef state) {
  StateOp owner = layoutOwner(symbols, state);
  return layoutAt(owner, 0, owner.getType().getRank());
}

Layout layoutOf(SymbolTable &symbols, Value value) {
  value = ownerOf(value);
  if (auto read = value.getDefiningOp<ReadOp>())
    return layoutOf(symbols, read.getState());
  auto result = dyn_cast<OpResult>(value);
  int64_t rank = shapeOf(value).size();
  return result ? layoutAt(result.getOwner(), result.getResultNumber(), rank) : Layout::rowMajor(rank);
}

void setLayout(OpResult owner, const Layout &layout) {
  if (llvm::is_sorted(layout.order) && layout.panel == 0)
    return;
  Operation *op = owner.getOwner();
  attach<LayoutsAttr>(op, llvm::map_to_vector(op->getResults(), [&](OpResult result) {
                        return attributeOf(
                            op->getContext(),
                            result == owner ? layout : layoutAt(op, result.getResultNumber(), shapeOf(result).size()));
                      }));
}

void setLayout(StateOp state, const Layout &layout) {
  attach<LayoutsAttr>(state, attributeOf(state.getContext(), layout));
}

int64_t bytesOf(Type tensor) { return cast<ShapedType>(tensor).getNumElements() * abi::sizeOf(dtypeOf(tensor)); }

std::optional<int64_t> arenaOffset(OpResult owner) {
  auto offsets = attached<OffsetsAttr>(owner.getOwner());
  int64_t offset = offsets ? offsets.getOffsets()[owner.getResultNumber()] : -1;
  return offset < 0 ? std::nullopt : std::optional(offset);
}

bool overwritesOperand(OpResult result) {
  return arenaOffset(result) && llvm::any_of(result.getOwner()->getOperands(), [&](Value operand) {
           auto owner = dyn_cast<OpResult>(ownerOf(operand));
           return owner && owner.getParentBlock() == result.getParentBlock() &&
                  arenaOffset(owner) == arenaOffset(result);
         });
}

StatePlace placeOfState(SymbolTable &symbols, StateOp state) {
  Layout layout = layoutOf(symbols, state.getSymName());
  StatePlace place{offsetOf(state)};
  IndexSpace space;
  Indices index;
  for (auto [dim, size] : llvm::enumerate(state.getType().getShape())) {
    int64_t panel = layout.panel != 0 && dim == layout.order.back() ? layout.panel : 0;
    Shape pieces = panel != 0 && panel < size ? Shape{size / panel, panel} : Shape{size};
    Indices variables;
    for (int64_t extent : pieces)
      variables.push_back(Index::of(space.addVariable(extent)));
    index.push_back(IndexSpace::linearize(variables, pieces));
    llvm::append_range(place.extents, pieces);
  }
  Index address = layout.address(space, state.getType().getShape(), index);
  for (int variable : llvm::seq<int>(place.extents.size()))
    place.strides.push_back(address.factorOf(variable));
  return place;
}

int64_t roomFor(SymbolTable &symbols, StateOp state) {
  return roomFor(state.getType().clone(layoutOf(symbols, state.getSymName()).room(state.getType().getShape())));
}

} // namespace gradc
