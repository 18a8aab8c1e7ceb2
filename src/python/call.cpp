#include <algorithm>
#include <chrono>
#include <cmath>

#include "python/call.h"

namespace suffice::python {

Call::Call(const char* function, nb::dict keywords)
    : function_(function), keywords_(std::move(keywords)) {
  std::optional<int> threads;
  read("seed", seed_).read("threads", threads);
  on_progress_ = take("progress");
  if (threads) context_ = Context(*threads);
  context_.on_progress = [this](const Progress& progress) { attend(progress); };
  context_.should_stop = [this] { return interrupted_.load(); };
}

// Python hears signals only on the calling thread, and taking the GIL is too slow for every step.
void Call::attend(const Progress& progress) {
  if (PyThread_get_thread_ident() != caller_ || interrupted_) return;
  const std::chrono::duration<double> now = std::chrono::steady_clock::now().time_since_epoch();
  if (now.count() - last_attended_ < 0.05) return;
  last_attended_ = now.count();
  const nb::gil_scoped_acquire gil;
  try {
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    if (!on_progress_.is_none()) on_progress_(progress.stage, progress.done, progress.total);
  } catch (const nb::python_error&) {
    interruption_ = std::current_exception();
    interrupted_ = true;
  }
}

nb::object Call::take(const char* name) {
  known_.emplace_back(name);
  return keywords_.contains(name) ? nb::object(keywords_[name]) : nb::none();
}

// People write budget=1e5.
bool Call::convert(nb::handle value, Index& field) {
  double number = 0;
  if (!nb::try_cast(value, number) || number != std::floor(number) || std::abs(number) > 0x1p53) {
    return false;
  }
  field = static_cast<Index>(number);
  return true;
}

bool Call::convert(nb::handle value, abc::Choice& field) {
  bool wanted = false;
  if (!nb::try_cast(value, wanted)) return false;
  field = wanted ? abc::Choice::always : abc::Choice::never;
  return true;
}

bool Call::convert(nb::handle value, abc::Distance& field) {
  if (PyCallable_Check(value.ptr()) == 0) return false;
  field = [held = share(value)](Values simulated, Values observed) {
    const nb::gil_scoped_acquire gil;
    return static_cast<double>(nb::float_((*held)(to_numpy(simulated), to_numpy(observed))));
  };
  return true;
}

bool Call::convert(nb::handle value, std::optional<Compressor>& field) {
  if (!nb::isinstance<AnyModel>(value)) return false;
  field = Compressor(nb::cast<const AnyModel&>(value).model);
  return true;
}

bool Call::convert(nb::handle value, Array& field) {
  Numbers numbers;
  if (!nb::try_cast(value, numbers)) return false;
  field = Array(numbers.view());
  return true;
}

bool Call::convert(nb::handle value, Vector& field) {
  Array array;
  if (!convert(value, array)) return false;
  field = to_vector(array.flat());
  return true;
}

bool Call::convert(nb::handle value, std::optional<Shape>& field) {
  std::vector<Index> extents;
  if (!nb::try_cast(value, extents)) return false;
  field = Shape(extents);
  return true;
}

void Call::refuse(const char* name, nb::handle value) const {
  throw nb::type_error(
      text("{}: {} cannot be {:.80}", function_, name, nb::repr(value).c_str()).c_str());
}

void Call::refuse_unread() const {
  for (const nb::handle keyword : keywords_.keys()) {
    const auto name = nb::cast<std::string>(keyword);
    if (std::ranges::find(known_, name) != known_.end()) continue;
    std::string list;
    for (const std::string& known : known_) list += (list.empty() ? "" : ", ") + known;
    throw nb::type_error(
        text("{}: there is no option '{}'; it takes {}", function_, name, list).c_str());
  }
}

Simulator to_simulator(nb::handle source) {
  if (nb::isinstance<external::Command>(source)) {
    return nb::cast<const external::Command&>(source).simulator();
  }
  return Simulator([function = share(source)](const Batch& batch, const Context& context) {
    const Index rows = batch.theta.rows();
    // Pieces bound the memory of Python's objects, and let the progress bar move.
    constexpr Index piece = 1 << 14;
    Array data;
    for (Index first = 0; first < rows; first += piece) {
      const Index count = std::min(piece, rows - first);
      const ArrayView theta = batch.theta.slice(first, count).reshaped({count, batch.theta.cols()});
      const auto seeds = batch.seeds.subspan(first, count);
      {
        const nb::gil_scoped_acquire gil;
        const Numbers part(
            (*function)(std::vector<Seed>(seeds.begin(), seeds.end()), to_numpy(Array(theta))));
        require(first == 0 || part.view().cols() == data.cols(),
                "simulator: it gave {} numbers a run, and then {}", data.cols(),
                part.view().cols());
        data.append(part.view());
      }
      require(data.rows() == first + count, "simulator: it was asked for {} runs but gave {}",
              count, data.rows() - first);
      for (Index i = first; batch.on_finished && i < first + count; ++i) {
        batch.on_finished(i, data.row(i));
      }
      context.progress("simulating", first + count, rows);
    }
    return data;
  });
}

}  // namespace suffice::python
