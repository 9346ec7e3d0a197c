#include "compiler/bindings/interface_files.h"

#include "llvm/ADT/StringExtras.h"

using namespace llvm;

namespace gradc {
namespace {

/// A name has at most 63 characters and a line 132, in which a name may stand twice.
constexpr size_t longestPrefix = 56, longestStem = 36;
constexpr int64_t highestRank = 15;

constexpr StringLiteral opening = R"(
!
! Array order: Fortran's arrays are column-major and the model's tensors are row-major, so an array has its tensor's
! dimensions in reverse. A tensor [rows, features] is an array (features, rows), with each row in a column. Nothing is
! transposed, and an array of another shape is refused. Indices and class numbers in the data count from 0.
! float16 and bfloat16 are their 16 bits, and uint8 its 8.
!
! Each procedure is the function of the same name in $.h.
! If one fails, `error` says why. It then stops the program, unless it is given a `status`, which is 0 for success.
module $_module
  use, intrinsic :: iso_c_binding
  implicit none
  private

  type, public :: $_model
    type(c_ptr) :: handle = c_null_ptr
    character(:), allocatable :: error
  contains
    procedure :: create, destroy, reset, set_seed, set_threads, set_learning_rate, load, save, save_all
)";

constexpr StringLiteral interfaces = R"(  end type

  interface
    integer(c_int) function c_create(model) bind(c, name="$_create")
      import
      type(c_ptr), intent(out) :: model
    end function
    subroutine c_destroy(model) bind(c, name="$_destroy")
      import
      type(c_ptr), value :: model
    end subroutine
    type(c_ptr) function c_error(model) bind(c, name="$_error")
      import
      type(c_ptr), value :: model
    end function
    integer(c_int) function c_call(model, entry, dims, tensors) &
        bind(c, name="$_call")
      import
      type(c_ptr), value :: model
      integer(c_int64_t), value :: entry
      integer(c_int64_t), intent(in) :: dims(*)
      type(c_ptr), intent(in) :: tensors(*)
    end function
    integer(c_int) function c_tensor_type(model, entry, dims, tensor, found) &
        bind(c, name="$_tensor_type")
      import
      type(c_ptr), value :: model
      integer(c_int64_t), value :: entry, tensor
      integer(c_int64_t), intent(in) :: dims(*)
      integer(c_int64_t), intent(out) :: found(*)
    end function
    integer(c_int) function c_state_type(model, name, found) &
        bind(c, name="$_state_type")
      import
      type(c_ptr), value :: model
      character(kind=c_char), intent(in) :: name(*)
      integer(c_int64_t), intent(out) :: found(*)
    end function
)";

/// {0} is the function, and {1} the declaration of `setting`.
constexpr const char *settingInterface = R"(    integer(c_int) function c_{0}(model, setting) &
        bind(c, name="$_{0}")
      import
      type(c_ptr), value :: model
      {1}
    end function
)";

constexpr const char *stateInterface = R"(    integer(c_int) function c_{0}(model, name, values, bytes) &
        bind(c, name="$_{0}")
      import
      type(c_ptr), value :: model, values
      character(kind=c_char), intent(in) :: name(*)
      integer(c_int64_t), value :: bytes
    end function
)";

constexpr StringLiteral helpers = R"end(  end interface

contains

  ! Returns `code`, and keeps the message of a failure.
  integer function noted(self, code)
    class($_model), intent(inout) :: self
    integer(c_int), intent(in) :: code
    character(kind=c_char), pointer :: text(:)
    integer :: length
    noted = code
    if (code == 0) return
    self%error = "the model has not been created"
    if (.not. c_associated(self%handle)) return
    call c_f_pointer(c_error(self%handle), text, [huge(0)])
    length = 0
    do while (text(length + 1) /= c_null_char)
      length = length + 1
    end do
    self%error = transfer(text(:length), repeat(" ", length))
  end function

  subroutine finish(self, code, status)
    class($_model), intent(in) :: self
    integer, intent(in) :: code
    integer, intent(out), optional :: status
    if (present(status)) then
      status = code
    else if (code /= 0) then
      error stop self%error
    end if
  end subroutine

  ! `found` holds a tensor's dtype, its rank and its sizes.
  integer function compared(self, name, given, found)
    class($_model), intent(inout) :: self
    character(*), intent(in) :: name
    integer, intent(in) :: given(:)
    integer(c_int64_t), intent(in) :: found(:)
    character(800) :: has, needs
    compared = 0
    if (size(given) == found(2)) then
      if (all(given == found(found(2) + 2:3:-1))) return
    end if
    write (has, '(*(i0, :, ", "))') given
    write (needs, '(*(i0, :, ", "))') found(found(2) + 2:3:-1)
    self%error = name // " has the shape (" // trim(has) // "), but needs (" // trim(needs) // ")"
    compared = 2
  end function

  subroutine fit(self, entry, dims, tensor, name, given, code)
    class($_model), intent(inout) :: self
    integer, intent(in) :: entry, tensor, given(:)
    integer(c_int64_t), intent(in) :: dims(:)
    character(*), intent(in) :: name
    integer, intent(inout) :: code
    integer(c_int64_t) :: found(34)
    if (code == 0) code = noted(self, c_tensor_type(self%handle, int(entry, c_int64_t), dims, int(tensor, c_int64_t), found))
    if (code == 0) code = compared(self, name, given, found)
  end subroutine

  subroutine create(self, status)
    class($_model), intent(inout) :: self
    integer, intent(out), optional :: status
    integer(c_int) :: code
    call destroy(self)
    code = c_create(self%handle)
    code = noted(self, code)
    call finish(self, code, status)
  end subroutine

  subroutine destroy(self)
    class($_model), intent(inout) :: self
    call c_destroy(self%handle)
    self%handle = c_null_ptr
  end subroutine
)end";

/// {0} is the function, {1} the type of its argument {2}, and {3} that argument for C.
constexpr const char *settingProcedure = R"(
  subroutine {0}(self, {2}, status)
    class($_model), intent(inout) :: self
    {1}, intent(in) :: {2}
    integer, intent(out), optional :: status
    integer :: code
    code = noted(self, c_{0}(self%handle, {3}))
    call finish(self, code, status)
  end subroutine
)";

/// {0} is the function, {1} a number for the type {2}, {3} the intent, and {4} the dtypes that have this type.
constexpr const char *stateProcedure = R"(
  subroutine {0}_{1}(self, name, values, status)
    class($_model), intent(inout) :: self
    character(*), intent(in) :: name
    {2}, intent({3}), contiguous, target :: values(..)
    integer, intent(out), optional :: status
    integer(c_int64_t) :: found(34), bytes
    integer :: code
    code = noted(self, c_state_type(self%handle, trim(name) // c_null_char, found))
    if (code == 0) code = compared(self, trim(name), shape(values), found)
    if (code == 0) then
      if (all(found(1) /= [{4}])) then
        self%error = trim(name) // " is not {2}"
        code = 2
      end if
    end if
    bytes = size(values, kind=c_int64_t) * (storage_size(values) / 8)
    if (code == 0) code = noted(self, c_{0}(self%handle, trim(name) // c_null_char, c_loc(values), bytes))
    call finish(self, code, status)
  end subroutine
)";

struct Setting {
  const char *function, *type, *name, *argument, *declaration;
};
constexpr const char *seed = "int(seed, c_int64_t)", *integer64 = "integer(c_int64_t), value :: setting",
                     *path = "trim(path) // c_null_char", *text = "character(kind=c_char), intent(in) :: setting(*)";
constexpr Setting settings[] = {
    {"reset", "integer", "seed", seed, integer64},
    {"set_seed", "integer", "seed", seed, integer64},
    {"set_threads", "integer", "threads", "int(threads, c_int)", "integer(c_int), value :: setting"},
    {"set_learning_rate", "real(c_double)", "rate", "rate", "real(c_double), value :: setting"},
    {"load", "character(*)", "path", path, text},
    {"save", "character(*)", "path", path, text},
    {"save_all", "character(*)", "path", path, text}};
constexpr std::pair<const char *, const char *> stateFunctions[] = {{"get_state", "inout"}, {"set_state", "in"}};

/// By dtype.
constexpr StringLiteral types[] = {
    "real(c_float)",     "real(c_double)",     "integer(c_int16_t)", "integer(c_int16_t)", "integer(c_int8_t)",
    "integer(c_int8_t)", "integer(c_int16_t)", "integer(c_int32_t)", "integer(c_int64_t)", "logical(c_bool)"};
StringRef typeOf(DType dtype) { return types[static_cast<size_t>(dtype)]; }

class Module {
public:
  explicit Module(const Interface &model) : model(model) {
    for (const Interface::State &state : model.states)
      stateTypes.insert(typeOf(state.dtype));
  }

  std::string write() {
    out << model.fill(opening);
    for (const Interface::Entry &entry : model.entries)
      out << "    procedure :: " << entry.name << '\n';
    for (auto [function, intent] : stateFunctions)
      for (size_t number : seq(stateTypes.size()))
        print("    procedure, private :: {0}_{1}\n    generic :: {0} => {0}_{1}\n", function, number);

    out << model.fill(interfaces);
    for (const Setting &setting : settings)
      print(settingInterface, setting.function, setting.declaration);
    for (auto [function, intent] : stateFunctions)
      print(stateInterface, function);

    out << model.fill(helpers);
    for (const Setting &setting : settings)
      print(settingProcedure, setting.function, setting.type, setting.name, setting.argument);
    for (auto [function, intent] : stateFunctions)
      for (auto [number, type] : enumerate(stateTypes))
        print(stateProcedure, function, number, type, intent, dtypesOf(type));
    for (size_t index : seq(model.entries.size()))
      define(index);
    out << "end module\n";
    return result;
  }

private:
  template <typename... Values>
  void print(const char *pattern, const Values &...values) {
    out << formatv(model.fill(pattern).c_str(), values...);
  }

  static std::string dtypesOf(StringRef type) {
    auto dtypes = make_filter_range(seq(std::size(types)), [&](size_t dtype) { return types[dtype] == type; });
    return join(map_to_vector(dtypes, itostr), ", ");
  }

  void declare(const Interface::Entry &entry, const Interface::Tensor &tensor, StringRef name, bool isInput) {
    std::optional<int64_t> rank = tensor.rank();
    out << "    ! " << quoted(tensor.name);
    if (rank > 0)
      out << " is (" << join(reverse(model.extentsOf(entry, tensor)), ", ") << ")";
    print("\n    {0}, intent({1}), ", typeOf(tensor.dtype), isInput ? "in" : "out");
    if (rank == 0)
      print("target :: {0}\n", name);
    else
      print("contiguous, target :: {0}({1})\n", name,
            rank && rank <= highestRank ? join(SmallVector<StringRef>(*rank, ":"), ",") : "..");
  }

  void define(size_t index) {
    const Interface::Entry &entry = model.entries[index];
    auto tensors = concat<const Interface::Tensor>(entry.inputs, entry.outputs);
    // Fortran does not tell capitals from small letters.
    Spellings spellings;
    for (const char *taken : {"$_model", "$_module"})
      spellings.take(StringRef(model.fill(taken)).lower());
    auto spell = [&](const Interface::Named &named) {
      return spellings.take(StringRef(named.identifier).take_front(longestStem).lower());
    };
    SmallVector<std::string> dims = map_to_vector(model.dims, spell), names = map_to_vector(tensors, spell);

    print("\n  ! {0}\n  subroutine {1}(self, &\n", entry.summary(), entry.name);
    for (const std::string &name : concat<std::string>(dims, names))
      print("      {0}, &\n", name);
    print("      status)\n    class($_model), intent(inout) :: self\n");
    for (const std::string &dim : dims)
      print("    integer, intent(in) :: {0}\n", dim);
    for (auto [number, tensor] : enumerate(tensors))
      declare(entry, tensor, names[number], number < entry.inputs.size());
    print("    integer, intent(out), optional :: status\n    integer(c_int64_t) :: dims({0})\n"
          "    type(c_ptr) :: tensors({1})\n    integer :: code\n    code = 0\n",
          dims.size(), names.size());
    for (auto [number, dim] : enumerate(dims))
      print("    dims({0}) = {1}\n", number + 1, dim);
    for (auto [number, name] : enumerate(names))
      print("    call fit(self, {0}, dims, {1}, \"{2}\", shape({2}), code)\n    tensors({3}) = c_loc({2})\n", index,
            number, name, number + 1);
    print("    if (code == 0) code = noted(self, c_call(self%handle, {0}_c_int64_t, dims, tensors))\n"
          "    call finish(self, code, status)\n  end subroutine\n",
          index);
  }

  const Interface &model;
  SetVector<StringRef> stateTypes;
  std::string result;
  raw_string_ostream out{result};
};

} // namespace

std::string fortranText(const Interface &model, const HeaderFacts &) {
  if (model.prefix.size() > longestPrefix)
    throw UserError(formatv("gradc: error: for Fortran, a model's name has at most {0} characters; give it a --name",
                            longestPrefix));
  return Module(model).write();
}

} // namespace gradc
