// One call from Python into the library: its keywords, its threads, and Ctrl-C.
#pragma once

#include <concepts>

#include "python/convert.h"

namespace suffice::python {

class Call {
 public:
  // Takes the keywords that every call has: seed, threads and progress.
  Call(const char* function, nb::dict keywords);
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  // An absent keyword, or None, leaves the library's default in `field`.
  template <class T>
  Call& read(const char* name, T& field) {
    const nb::object value = take(name);
    if (!value.is_none() && !convert(value, field)) refuse(name, value);
    return *this;
  }

  // work(key, context), without the GIL. It refuses keywords that nothing has read.
  template <class Work>
  auto run(const Work& work) {
    refuse_unread();
    try {
      const nb::gil_scoped_release release;
      return work(Key(seed_), context_);
    } catch (const Error&) {
      if (interruption_) std::rethrow_exception(interruption_);
      throw;
    }
  }

 private:
  template <class T>
  static bool convert(nb::handle value, T& field) {
    return nb::try_cast(value, field);
  }
  static bool convert(nb::handle value, Index& field);
  static bool convert(nb::handle value, abc::Choice& field);
  static bool convert(nb::handle value, abc::Distance& field);
  static bool convert(nb::handle value, std::optional<Compressor>& field);
  static bool convert(nb::handle value, Vector& field);
  static bool convert(nb::handle value, Array& field);
  static bool convert(nb::handle value, std::optional<Shape>& field);

  nb::object take(const char* name);
  [[noreturn]] void refuse(const char* name, nb::handle value) const;
  void refuse_unread() const;
  void attend(const Progress& progress);

  const char* function_;
  nb::dict keywords_;
  Names known_;
  std::uint64_t seed_ = 0;
  nb::object on_progress_;
  Context context_;
  unsigned long caller_ = PyThread_get_thread_ident();
  double last_attended_ = 0;  // seconds
  std::exception_ptr interruption_;
  std::atomic<bool> interrupted_ = false;
};

// From a Command, or from run_batch(seeds, theta), which gives the data as [n, ...].
Simulator to_simulator(nb::handle source);

// The one Python class for every kind of model.
struct AnyModel {
  template <std::derived_from<Model> Trained>
  AnyModel(Trained trained) : model(std::make_shared<const Trained>(std::move(trained))) {}
  AnyModel(std::shared_ptr<const Model> loaded) : model(std::move(loaded)) {}

  template <class Trained>
  const Trained& as(const char* kind) const {
    const auto* trained = dynamic_cast<const Trained*>(model.get());
    require(trained != nullptr, "this needs a model of kind '{}', not '{}'", kind, model->kind());
    return *trained;
  }

  std::shared_ptr<const Model> model;
};

void read_sampler(Call& call, mcmc::Options& options);

void bind_model(nb::module_& module);
void bind_values(nb::module_& module);
void bind_checks(nb::module_& module);
void bind_methods(nb::module_& module);
void bind_building_blocks(nb::module_& module);

}  // namespace suffice::python
