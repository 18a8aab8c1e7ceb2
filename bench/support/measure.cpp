#include <cblas.h>
#include <hwy/targets.h>
#include <lapacke.h>
#include <malloc.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <fstream>
#include <span>
#include <stop_token>
#include <thread>
#include <vector>

#include "support/measure.h"

import suffice.io;
import suffice.linalg;
import suffice.random;

using namespace suffice;

namespace bench {
namespace {

double seconds_of(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double best_seconds(int repeats, const std::function<void()>& work) {
  double best = infinity;
  for (int i = 0; i < repeats; ++i) best = std::min(best, seconds_of(work));
  return best;
}

// Square products that stay in cache, each on one thread, are the fastest that OpenBLAS has.
template <class T>
double gemm_rate() {
  constexpr Index side = 256, products = 128;
  const Context context;
  const linalg::SingleThreadedBlas blas;
  const Tensor<T> a(normals({side, side}).view());
  std::vector<Tensor<T>> results(context.workers(), a);
  const auto multiply = [&](Index, int worker) {
    linalg::multiply(linalg::Form::ab, a, a, results[worker]);
  };
  return 2.0 * side * side * side * products /
         best_seconds(5, [&] { context.for_each(products, multiply); });
}

double dpotrf_rate(int size) {
  double best = infinity;
  for (int repeat = 0; repeat < 3; ++repeat) {
    Array matrix({size, size}, 0.5);
    for (Index i = 0; i < size; ++i) matrix(i, i) = 1;
    const auto factor = [&] {
      LAPACKE_dpotrf_work(LAPACK_COL_MAJOR, 'L', size, matrix.data(), size);
    };
    best = std::min(best, seconds_of(factor));
  }
  return static_cast<double>(size) * size * size / 3 / best;
}

double memory_rate() {
  constexpr Index size = 128 << 20;
  const Context context;
  const std::vector<char> from(size, 1);
  std::vector<char> to(size);
  const auto copy = [&](Index first, Index count, int) {
    std::copy_n(&from[first], count, &to[first]);
  };
  return 2.0 * size / best_seconds(3, [&] { context.for_chunks(size, 8 << 20, copy); });
}

double floor_seconds(const Floor& floor) {
  double seconds = 0;
  if (floor.sgemm_flops > 0) seconds += floor.sgemm_flops / gemm_rate<float>();
  if (floor.dgemm_flops > 0) seconds += floor.dgemm_flops / gemm_rate<double>();
  if (floor.dpotrf_flops > 0) seconds += floor.dpotrf_flops / dpotrf_rate(floor.dpotrf_size);
  if (floor.bytes > 0) {
    static const double rate = memory_rate();
    seconds += floor.bytes / rate;
  }
  return seconds;
}

// For a cache line to go to another core and back. On a virtual machine it may change by the
// minute.
double round_trip_seconds() {
  constexpr int trips = 1000;
  std::atomic<bool> away = false;
  const std::jthread other([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      if (away) away = false;
    }
  });
  const auto travel = [&] {
    for (int trip = 0; trip < trips; ++trip) {
      for (away = true; away;) continue;
    }
  };
  return best_seconds(3, travel) / trips;
}

// Linux's record of the most memory that the process has held, in MB.
double peak_megabytes() {
  std::ifstream status("/proc/self/status");
  std::string word;
  double kilobytes = 0;
  while (status >> word && word != "VmHWM:") continue;
  status >> kilobytes;
  return kilobytes / 1024;
}

}  // namespace

void measure(benchmark::State& state, const Floor& floor, const std::function<void()>& work) {
  malloc_trim(0);
  std::ofstream("/proc/self/clear_refs") << 5;  // resets that record to what is held now
  const double before = peak_megabytes();
  const double seconds = seconds_of([&] {
    while (state.KeepRunning()) work();
  });
  state.counters["peak_MB"] = peak_megabytes() - before;
  state.counters["process_MB"] = peak_megabytes();
  if (std::getenv("SUFFICE_BENCH_ROUND_TRIP") != nullptr)
    state.counters["round_trip_ns"] = 1e9 * round_trip_seconds();
  // The short trials that choose the number of iterations are not reported.
  const double least = seconds > 0.05 ? floor_seconds(floor) : 0;
  if (least > 0)
    state.counters["x_floor"] = seconds / static_cast<double>(state.iterations()) / least;
}

std::string peer_folder() {
  const char* folder = std::getenv("SUFFICE_BENCH_SHARE");
  return folder == nullptr ? "" : folder;
}

void share(const std::string& name, ArrayView values) {
  if (!peer_folder().empty()) io::write_array(peer_folder() + "/" + name + ".npy", values);
}

void share(const std::string& name, View<const float> values) {
  if (!peer_folder().empty()) share(name, Array(values));
}

Array normals(const Shape& shape, int seed) {
  Array values = Array::unfilled(shape);
  Stream(Key(seed)).fill_normal(values.flat());
  return values;
}

Array uniforms(const Shape& shape, int seed) {
  Array values = Array::unfilled(shape);
  Stream random{Key(seed)};
  for (double& value : values) value = random.uniform();
  return values;
}

}  // namespace bench

// SUFFICE_BENCH_AVX2 keeps our kernels from AVX-512. OPENBLAS_CORETYPE=Haswell does so for BLAS.
int main(int count, char** arguments) {
  if (std::getenv("SUFFICE_BENCH_AVX2") != nullptr) hwy::DisableTargets(HWY_AVX2 - 1);
  benchmark::Initialize(&count, arguments);
  if (benchmark::ReportUnrecognizedArguments(count, arguments)) return 2;
  benchmark::AddCustomContext("blas", linalg::blas_description());
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
}
