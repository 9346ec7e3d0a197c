#include "ir/storage.h"

#include "ir/access.h"
#include "ir/primitives.h"

using namespace mlir;

namespace gradc {

constexpr StringLiteral orderAttribute = "order", panelAttribute = "panel";

/// As in "order.1", for result 1.
static std::string attributeFor(OpResult result, StringRef name) {
  return (name + "." + Twine(result.getResultNumber())).str();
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
  auto kernel = dyn_cast<KernelOp>(result.getOwner());
  Operation *root =
      kernel ? kernel.getBody()->getTerminator()->getOperand(result.getResultNumber()).getDefiningOp() : nullptr;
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
  auto order = owner->getAttrOfType<DenseI64ArrayAttr>(orderAttribute);
  auto panel = owner->getAttrOfType<IntegerAttr>(panelAttribute);
  return order ? Layout{Shape(order.asArrayRef()), panel ? panel.getInt() : 0}
               : Layout::rowMajor(owner.getType().getRank());
}

Layout layoutOf(SymbolTable &symbols, Value value) {
  value = ownerOf(value);
  if (auto read = value.getDefiningOp<ReadOp>())
    return layoutOf(symbols, read.getState());
  if (auto result = dyn_cast<OpResult>(value)) {
    auto order = result.getOwner()->getAttrOfType<DenseI64ArrayAttr>(attributeFor(result, orderAttribute));
    auto panel = result.getOwner()->getAttrOfType<IntegerAttr>(attributeFor(result, panelAttribute));
    if (order)
      return {Shape(order.asArrayRef()), panel ? panel.getInt() : 0};
  }
  return Layout::rowMajor(shapeOf(value).size());
}

void setLayout(OpResult owner, const Layout &layout) {
  Builder builder(owner.getOwner());
  if (!llvm::is_sorted(layout.order) || layout.panel != 0)
    owner.getOwner()->setAttr(attributeFor(owner, orderAttribute), builder.getDenseI64ArrayAttr(layout.order));
  if (layout.panel != 0)
    owner.getOwner()->setAttr(attributeFor(owner, panelAttribute), builder.getI64IntegerAttr(layout.panel));
}

void setLayout(StateOp state, const Layout &layout) {
  Builder builder(state);
  state->setAttr(orderAttribute, builder.getDenseI64ArrayAttr(layout.order));
  if (layout.panel != 0)
    state->setAttr(panelAttribute, builder.getI64IntegerAttr(layout.panel));
}

int64_t bytesOf(Type tensor) { return cast<ShapedType>(tensor).getNumElements() * abi::sizeOf(dtypeOf(tensor)); }

std::optional<int64_t> arenaOffset(OpResult owner) {
  auto offset = owner.getOwner()->getAttrOfType<IntegerAttr>(attributeFor(owner, offsetAttribute));
  return offset ? std::optional(offset.getInt()) : std::nullopt;
}

bool overwritesOperand(OpResult result) {
  return arenaOffset(result) && llvm::any_of(result.getOwner()->getOperands(), [&](Value operand) {
           auto owner = dyn_cast<OpResult>(ownerOf(operand));
           return owner && owner.getParentBlock() == result.getParentBlock() &&
                  arenaOffset(owner) == arenaOffset(result);
         });
}

void setArenaOffset(OpResult owner, int64_t offset) {
  owner.getOwner()->setAttr(attributeFor(owner, offsetAttribute),
                            Builder(owner.getContext()).getI64IntegerAttr(offset));
}

} // namespace gradc
