// How arrays and records cross between NumPy and the library. Include it last: it imports.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <atomic>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

import suffice;

namespace nb = nanobind;

namespace suffice::python {

// Any array-like as float64 in C order, with no copy if it is that already.
class Numbers {
 public:
  Numbers() = default;
  explicit Numbers(nb::handle source);

  View<double> writable() const { return view_; }  // for arrays that we made
  ArrayView view() const { return view_; }
  Values flat() const { return view_.flat(); }
  const nb::object& array() const { return array_; }

 private:
  bool borrow(nb::handle array);

  nb::object array_;
  View<double> view_;
};

Numbers empty_array(const Shape& shape);
nb::object to_numpy(Array values);  // it takes over the memory
nb::object to_numpy(Values values);
nb::dict to_dict(const Record& record);
// To and from the attributes of suffice.Posterior.
nb::dict to_dict(Posterior posterior);
Posterior to_posterior(nb::handle posterior);
std::string to_path(nb::handle path);  // a str or an os.PathLike
// For pickles.
nb::bytes to_bytes(const Record& record);
Record from_bytes(const nb::bytes& bytes);

// For a Python object held by a C++ callback, which is copied and dropped without the GIL.
std::shared_ptr<nb::object> share(nb::handle object);

}  // namespace suffice::python

template <>
struct nanobind::detail::type_caster<suffice::python::Numbers> {
  NB_TYPE_CASTER(suffice::python::Numbers, const_name("numpy.typing.ArrayLike"))

  bool from_python(handle source, std::uint8_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    try {
      value = suffice::python::Numbers(source);
      return true;
    } catch (const std::exception&) {
      return false;
    }
  }
};
