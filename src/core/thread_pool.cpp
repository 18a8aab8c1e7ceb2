module;
#ifdef __linux__
#include <sched.h>
#endif

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>
module suffice.core;

namespace suffice {
namespace {

// One call of Executor::run. Threads take its tasks in order from a shared counter.
class Job {
 public:
  Job(Index count, const Executor::Task& task) : count_(count), task_(task) {}

  // Returns when no task is left to take, so a thread works on a job at most once.
  void work(int worker) {
    const Job* const outer = std::exchange(current, this);
    for (Index index = next_++; index < count_; index = next_++) {
      try {
        task_(index, worker);
      } catch (...) {
        next_ = count_;
        const std::lock_guard lock(error_mutex_);
        if (!error_ || index < error_index_) {
          error_ = std::current_exception();
          error_index_ = index;
        }
      }
    }
    current = outer;
  }
  bool has_tasks() const { return next_ < count_; }
  // Whether a task of `other` made this call, at any depth.
  bool is_part_of(const Job& other) const {
    return parent_ == &other || (parent_ != nullptr && parent_->is_part_of(other));
  }
  void rethrow() const {
    if (error_) std::rethrow_exception(error_);
  }

  int joined = 0;  // threads besides the caller, ever
  std::atomic<int> helping = 0;

 private:
  static inline thread_local const Job* current = nullptr;

  Index count_;
  const Executor::Task& task_;
  const Job* parent_ = current;
  std::atomic<Index> next_ = 0;
  std::mutex error_mutex_;
  std::exception_ptr error_;
  Index error_index_ = 0;
};

// Calls from within tasks are shared out too, so a thread that runs out of tasks helps with the
// longest one instead of waiting for it.
class ThreadPool final : public Executor {
 public:
  explicit ThreadPool(int threads) : workers_(threads) {}
  ~ThreadPool() override {
    closing_ = true;
    wake();
    for (std::thread& helper : helpers_) helper.join();
  }
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  int workers() const override { return workers_; }

  void run(Index count, const Task& task) override {
    if (count < 2 || workers_ == 1) {
      for (Index index = 0; index < count; ++index) task(index, 0);
      return;
    }
    Job job(count, task);
    open(job, count);
    job.work(0);
    {
      const auto lock = lock_jobs();
      std::erase(open_jobs_, &job);
    }
    help_until([&] { return job.helping == 0; }, &job);
    job.rethrow();
  }

 private:
  // The lock is held for nanoseconds, far less than it takes to sleep on it.
  std::unique_lock<std::mutex> lock_jobs() {
    while (!jobs_mutex_.try_lock()) std::this_thread::yield();
    return {jobs_mutex_, std::adopt_lock};
  }

  void open(Job& job, Index count) {
    {
      const auto lock = lock_jobs();
      const Index wanted = open_jobs_.empty() ? std::min<Index>(workers_, count) : workers_;
      while (std::ssize(helpers_) + 1 < wanted) {
        helpers_.emplace_back([this] { help_until([this] { return closing_.load(); }, nullptr); });
      }
      open_jobs_.push_back(&job);
    }
    ++jobs_opened_;
    wake();
  }

  // A caller that waits for `own` helps only with its parts. Any other task might outlast it, or
  // want a lock that the caller holds.
  template <class Condition>
  void help_until(const Condition& done, const Job* own) {
    while (!done()) {
      const Index seen = jobs_opened_;
      if (!help_once(own)) await([&] { return done() || jobs_opened_ != seen; });
    }
  }

  // Joins the oldest job that has tasks left, since its tasks are the largest.
  bool help_once(const Job* own) {
    auto lock = lock_jobs();
    const auto found = std::ranges::find_if(open_jobs_, [&](const Job* job) {
      return job->has_tasks() && job->joined + 1 < workers_ && (!own || job->is_part_of(*own));
    });
    if (found == open_jobs_.end()) return false;
    Job& job = **found;
    const int worker = ++job.joined;
    ++job.helping;
    lock.unlock();
    job.work(worker);
    --job.helping;
    wake();
    return true;
  }

  void wake() {
    if (sleepers_ == 0) return;
    const std::lock_guard lock(sleep_mutex_);
    changed_.notify_all();
  }

  // Waking a thread takes about as long as a small training step, so poll briefly before sleeping.
  template <class Condition>
  void await(const Condition& condition) {
    using Clock = std::chrono::steady_clock;
    for (const auto start = Clock::now(); Clock::now() - start < std::chrono::microseconds(500);) {
      if (condition()) return;
      std::this_thread::yield();
    }
    std::unique_lock lock(sleep_mutex_);
    ++sleepers_;
    changed_.wait(lock, condition);
    --sleepers_;
  }

  int workers_;
  std::mutex jobs_mutex_;  // guards these two, and Job::joined
  std::vector<std::thread> helpers_;
  std::vector<Job*> open_jobs_;
  std::atomic<Index> jobs_opened_ = 0;
  std::mutex sleep_mutex_;
  std::condition_variable changed_;
  std::atomic<int> sleepers_ = 0;
  std::atomic<bool> closing_ = false;
};

}  // namespace

int available_cores() {
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
#endif
  return std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
}

std::shared_ptr<Executor> make_thread_pool(int threads) {
  constexpr int most = 4096;
  require(threads >= 1 && threads <= most, "threads must be from 1 to {}, not {}", most, threads);
  // OpenBLAS has buffers for so many callers besides its own threads, and may crash past them.
  constexpr int most_blas_callers = 128;
  return std::make_shared<ThreadPool>(std::min(threads, most_blas_callers));
}

}  // namespace suffice
